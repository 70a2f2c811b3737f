// Keeps a scrolling box at its end as its content grows, but only while the user has left it there.

import { type RefObject, useCallback, useLayoutEffect, useRef, useState } from "react";
import { onSend } from "../state/send";

const NEAR_PX = 32;
const MAX_SETTLING_FRAMES = 8;
const FOLDING_MS = 500;
const AFTER_INPUT_MS = 500;

export interface Following {
  scroller: RefObject<HTMLDivElement | null>;
  content: RefObject<HTMLDivElement | null>;
  /** The first rows have been measured and the box is at its end. Before that, they move about. */
  settled: boolean;
  /** The end is out of view. */
  away: boolean;
  follow: () => void;
  release: () => void;
}

/** `foldKey` changes when rows fold by themselves. That moves the box up, which must not pass for the user's doing. */
export function useFollowing(foldKey: string | undefined): Following {
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const [away, setAway] = useState(false);

  const [settled, setSettled] = useState(false);

  useLayoutEffect(() => {
    let frame = 0;
    const wait = (frames: number, before?: number): void => {
      frame = requestAnimationFrame(() => {
        const height = content.current?.offsetHeight;
        if ((frames > 1 && height === before) || frames === MAX_SETTLING_FRAMES) setSettled(true);
        else wait(frames + 1, height);
      });
    };
    wait(0);
    return () => cancelAnimationFrame(frame);
  }, []);

  // Measuring the first rows moves the box up just as folding does.
  const foldingUntil = useRef(Infinity);
  const lastFoldKey = useRef(foldKey);
  useLayoutEffect(() => {
    const isDue = foldingUntil.current === Infinity ? settled : foldKey !== lastFoldKey.current;
    if (isDue) foldingUntil.current = performance.now() + FOLDING_MS;
    lastFoldKey.current = foldKey;
  }, [foldKey, settled]);

  const follow = useCallback(() => {
    following.current = true;
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
    setAway(false);
  }, []);
  const release = useCallback(() => {
    foldingUntil.current = 0;
    following.current = false;
  }, []);

  useLayoutEffect(() => {
    const [box, inner] = [scroller.current, content.current];
    if (!box || !inner) return;
    let last = { top: 0, range: 0 };
    let lastInput = -Infinity;
    const check = (): void => {
      const [top, range] = [box.scrollTop, box.scrollHeight - box.clientHeight];
      const now = performance.now();
      // Content that shrinks moves the box up too, and can have grown again by now.
      const mayBeUser = range === last.range || (range > last.range && now < lastInput + AFTER_INPUT_MS);
      const movedUp = top < last.top && mayBeUser && now > foldingUntil.current;
      if (movedUp && range - top > 2) following.current = false;
      else if (range - top <= (top > last.top ? NEAR_PX : 2)) following.current = true;
      if (following.current) box.scrollTo(0, range);
      last = { top: box.scrollTop, range };
      setAway(!following.current && range - top > NEAR_PX);
    };
    // What the user opens stays under the pointer, unless it must move to come into view.
    const onClick = ({ target }: MouseEvent): void => {
      const line = target instanceof Element ? target.closest("[aria-expanded=false]") : null;
      if (!line) return;
      release();
      const opened = line.closest(".call, .reasoning, li");
      requestAnimationFrame(() => requestAnimationFrame(() => opened?.scrollIntoView({ block: "nearest" })));
    };
    const onInput = (): void => {
      foldingUntil.current = 0;
      lastInput = performance.now();
    };
    const resizes = new ResizeObserver(check);
    resizes.observe(box);
    resizes.observe(inner);
    const closed = new AbortController();
    const options = { signal: closed.signal, passive: true };
    box.addEventListener("scroll", check, options);
    box.addEventListener("click", onClick, options);
    for (const input of ["wheel", "pointerdown", "keydown"]) box.addEventListener(input, onInput, options);
    onSend.addEventListener("send", follow, options);
    return () => {
      resizes.disconnect();
      closed.abort();
    };
  }, [follow, release]);

  return { scroller, content, settled, away, follow, release };
}
