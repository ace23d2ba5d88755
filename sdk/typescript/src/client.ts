import { type ClientOptions, lines, value } from "./program.js";
import type { Diff } from "./schemas/diff.js";
import type { Event } from "./schemas/event.js";
import type { Status } from "./schemas/status.js";
import type { Waited } from "./schemas/wait.js";

/** All about one item. Its paths are from `root`. */
export type Item = Omit<Waited, "timed_out">;

export interface Abortable {
  /** Ends the call, which throws the signal's reason. The work goes on. */
  signal?: AbortSignal;
}

export interface EnqueueOptions {
  /** The text under the title. It reaches the worker unchanged. */
  body?: string;
  /** Start a background runner, unless one is alive. */
  start?: boolean;
  /** A name for `after` and for the other methods. */
  id?: string;
  /** Lower first. */
  priority?: number | "high" | "medium" | "low";
  /** The ids of items that must complete first. */
  after?: string[];
  /** A recurring item that may return with the same text. */
  repeat?: boolean;
  /** The name of a worker in fbatch.toml. */
  worker?: string;
  recipe?: string;
  /** For one attempt: milliseconds, or a duration such as `"30m"`. */
  timeout?: number | string;
  /** Attempts in all. */
  attempts?: number;
  /** Run it this many times, and compare. */
  iterations?: number;
  /** With `iterations`: have the worker write a synthesis of them. */
  synthesis?: boolean;
  /** A glob or folder whose files are split among workers. */
  each?: string;
  /** Skills that the agent must use. */
  skills?: string[];
  budgetUsd?: number;
  /** How many of its iterations or parts may run at once, within the project's own limit. */
  concurrency?: number;
}

export interface WaitOptions extends Abortable {
  /** Milliseconds, or a duration such as `"90s"`. The result then has `timed_out`, and the work goes on. */
  timeout?: number | string;
}

export interface EventsOptions extends Abortable {
  /** Only this item's events, since it was last queued. */
  id?: string;
  /** Begin after the event that has this `position`. */
  after?: string;
  /** Go on as events come; with `id`, until `wait` would return. */
  follow?: boolean;
}

export interface DiffOptions extends Abortable {
  /** Only what the last revision changed. */
  last?: boolean;
  /** Only the list of files, and no patch. */
  stat?: boolean;
}

function duration(length: number | string | undefined): string | undefined {
  return typeof length === "number" ? `${Math.ceil(length)}ms` : length;
}

/** One fbatch project. Each method is one call of the program, so a client holds nothing to close. */
export class Fbatch {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions = {}) {
    this.#options = options;
  }

  /** Appends an entry to the inbox, and returns its id. The same entry, queued twice, runs once. */
  async enqueue(title: string, { body, timeout, ...options }: EnqueueOptions = {}): Promise<string> {
    const flags = { ...options, timeout: duration(timeout), body: "-" };
    return (await value<{ id: string }>(this.#options, { verb: "add", flags, operands: [title], input: body })).id;
  }

  /** The latest run, and all that is queued. */
  status({ signal }: Abortable = {}): Promise<Status> {
    return value(this.#options, { verb: "status", signal });
  }

  show(id: string, { signal }: Abortable = {}): Promise<Item> {
    return value(this.#options, { verb: "show", operands: [id], signal });
  }

  /** Returns the item once it has ended, well or badly, or cannot go on by itself: look at `state`. */
  wait(id: string, { timeout, signal }: WaitOptions = {}): Promise<Waited> {
    const flags = { timeout: duration(timeout) };
    return value(this.#options, { verb: "wait", flags, operands: [id], signal, outcomes: [0, 1, 3, 124] });
  }

  events({ id, after, follow, signal }: EventsOptions = {}): AsyncGenerator<Event, void> {
    const operands = id === undefined ? [] : [id];
    return lines(this.#options, { verb: "events", flags: { after, follow }, operands, signal });
  }

  /** Answers a question, named by its own id or its item's. `option` is a number from 1, or the option's words. */
  async answer(id: string, { option, text = "" }: { option?: number | string; text?: string }): Promise<void> {
    await value(this.#options, { verb: "answer", flags: { option, text }, operands: [id] });
  }

  /**
   * Has a finished item's worker go on, on the same branch and in the same session. Only failed or cancelled work needs
   * no note. As after an answer, `start` starts a runner for it.
   */
  async revise(id: string, { note }: { note?: string } = {}): Promise<void> {
    await value(this.#options, { verb: "revise", flags: { note }, operands: [id] });
  }

  /** What an item's branch changes. */
  diff(id: string, { last, stat, signal }: DiffOptions = {}): Promise<Diff> {
    return value(this.#options, { verb: "diff", flags: { last, stat }, operands: [id], signal });
  }

  /** Starts a background runner that drains the queue, as after an answer. Like `fbatch run`, it ends pauses. */
  async start(): Promise<void> {
    await value(this.#options, { verb: "run", flags: { detach: true } });
  }

  /** Stops a queued or running item. */
  async cancel(id: string): Promise<void> {
    await value(this.#options, { verb: "cancel", operands: [id] });
  }
}
