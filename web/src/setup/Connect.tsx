// Tries one provider, and puts the model that works to its purpose.

import { type ReactNode, useState } from "react";
import { api } from "../api/routes";
import type { Choice, Listing } from "../api/schema";
import { isWritable, useChat } from "../state/chat";
import { refreshInfo, useInfo, useStarting } from "../state/info";
import { keep, useKept } from "../state/kept";
import { closeDialog, type ModelPurpose, openDialog, useScreen } from "../state/screen";
import { sentence } from "../text/format";
import { Button, Problem, Spinner } from "../ui/controls";
import { reveal } from "../ui/reveal";
import { Credentials, type Entered } from "./Credentials";
import { Models } from "./Models";
import { useTrial } from "./useTrial";

/** The provider whose server Oda starts by itself. It has neither a key nor an address. */
const RUN_BY_ODA = "gguf";

/** Keeps the provider whose set-up was begun and not finished. */
export const CHOSEN_PROVIDER = "provider being set up";

/** A chat that has the model already, as after a new key, goes on following the default. */
async function giveToChat(model: string): Promise<void> {
  const { id, view } = useChat.getState();
  const { settings } = useScreen.getState();
  if (id === null && (settings.model ?? useInfo.getState().settings?.model) !== model) {
    useScreen.setState({ settings: { ...settings, model } });
  } else if (isWritable(view) && view.settings.model !== model) {
    await api.configure(view.id, { ...view.ownSettings, model });
  }
}

async function finish(model: string, purpose: ModelPurpose): Promise<void> {
  if (purpose === "chat") await giveToChat(model);
  if (purpose === "fallback") await api.changePreferences({ fallbackModel: model });
  await refreshInfo();
  if (useScreen.getState().dialog?.kind !== "setup") return;
  if (purpose === "chat") closeDialog();
  else openDialog({ kind: "settings" });
}

export function Connect({ listing, purpose }: { listing: Listing; purpose: ModelPurpose }): ReactNode {
  const { provider, needsKey, ready, problem } = listing;
  const [address, setAddress] = useKept(`address of ${provider}`, listing.address ?? "");
  // A key is never put in the browser's storage.
  const [key, setKey] = useState("");
  const [models, setModels] = useState(ready ? listing.models : undefined);
  const [remote, setRemote] = useState(listing.remoteModels);
  const [hasTried, setHasTried] = useState(false);
  const { running, failure, start, cancel } = useTrial();
  const starting = useStarting(running?.model !== undefined);

  const choiceOf = ({ address, key }: Entered): Choice => ({
    provider,
    key,
    // A listed address has lost its query, so one that was left alone is not sent back.
    baseUrl: address === listing.address ? undefined : address,
    keepDefault: purpose !== "default",
  });
  const connect = (entered: Entered): void =>
    start(undefined, async (signal) => {
      setHasTried(true);
      setModels(undefined);
      const found = await api.setup(choiceOf(entered), signal);
      setModels(found.models);
      setRemote(found.remoteModels);
      if (found.baseUrl) setAddress(found.baseUrl);
    });
  const choose = (id: string): void =>
    start(id, async (signal) => {
      setModels(models ?? []);
      const saved = await api.setup({ ...choiceOf({ address, key }), model: id }, signal);
      setAddress(null);
      keep(CHOSEN_PROVIDER, null);
      await finish(`${saved.provider}/${id}`, purpose);
    });
  const change = (entered: Entered): void => {
    cancel();
    setAddress(entered.address);
    setKey(entered.key);
    keep(CHOSEN_PROVIDER, provider);
  };

  // Some servers of one's own answer requests but list nothing.
  const shown = models ?? (failure && !needsKey && failure.cause !== "key" ? [] : undefined);
  return (
    <>
      {provider !== RUN_BY_ODA && (
        <Credentials
          listing={listing}
          entered={{ address, key }}
          cause={failure?.cause}
          change={change}
          submit={connect}
        />
      )}
      {!hasTried && !needsKey && problem && <small>{sentence(problem)}</small>}
      {failure && (
        <div ref={reveal}>
          <Problem>{failure.message}</Problem>
        </div>
      )}
      {shown && <Models models={shown} remote={remote} testing={running?.model} choose={choose} />}
      {running && (
        <div ref={reveal} className="buttons">
          <p className="remark grow" role="status">
            <Spinner /> {starting ?? (running.model ? "Waiting for its answer…" : "Asking for its models…")}
          </p>
          <Button onClick={cancel}>Cancel</Button>
        </div>
      )}
    </>
  );
}
