// Connects a model in one screen: a provider, its key or address, and a model from its list.

import { type ReactNode, useState } from "react";
import { api } from "../api/routes";
import type { Listing } from "../api/schema";
import { useChat } from "../state/chat";
import { useInfo } from "../state/info";
import { kept } from "../state/kept";
import type { ModelPurpose } from "../state/screen";
import { Problem, Spinner } from "../ui/controls";
import { useLoaded } from "../ui/requests";
import { CHOSEN_PROVIDER, Connect } from "./Connect";

const GROUPS = [
  ["With an account or an address", false],
  ["On this computer", true],
] as const;

/** Oda names it when it is saved. */
const OTHER: Listing = {
  provider: "",
  configured: false,
  remoteModels: [],
  label: "Other server",
  local: false,
  needsKey: false,
  keyVariable: null,
  ready: false,
  models: [],
  problem: null,
};

export function Setup({ purpose }: { purpose: ModelPurpose }): ReactNode {
  const { data, error } = useLoaded("models", api.models);
  const chatModel = useChat(({ view }) => view?.settings.model);
  const defaultModel = useInfo((info) => info.settings?.model);
  const current = purpose === "chat" ? (chatModel ?? defaultModel) : defaultModel;
  const [chosen, setChosen] = useState((kept(CHOSEN_PROVIDER) as string | null) ?? current?.split("/")[0]);
  if (!data && !error) {
    return (
      <p className="list-note">
        <Spinner /> Looking for keys and local servers…
      </p>
    );
  }
  const listings = [...(data ?? []), OTHER];
  const listing =
    listings.find(({ provider }) => provider === chosen) ?? listings.find(({ ready }) => ready) ?? listings[0] ?? OTHER;
  return (
    <div className="form">
      <Problem>{error}</Problem>
      {GROUPS.map(([heading, local]) => (
        <fieldset key={heading} className="providers">
          <legend>{heading}</legend>
          {listings
            .filter((each) => each.local === local)
            .map(({ provider, label, ready }) => (
              <label key={provider}>
                <input
                  type="radio"
                  name="provider"
                  checked={provider === listing.provider}
                  onChange={() => setChosen(provider)}
                />
                <span className="clip">{label}</span>
                {ready && <span className="dot good" role="img" aria-label="ready" title="Ready" />}
              </label>
            ))}
        </fieldset>
      ))}
      <Connect key={listing.provider} listing={listing} purpose={purpose} />
    </div>
  );
}
