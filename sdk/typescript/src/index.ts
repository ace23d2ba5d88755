export { Fbatch } from "./client.js";
export type { Abortable, EnqueueOptions, EventsOptions, Item, WaitOptions } from "./client.js";
export * from "./errors.js";
export { FeynmanBatchExecutor, runFeynmanBatch } from "./feynman.js";
export type { BatchOptions, BatchResult, IterationResult, ProgressEvent } from "./feynman.js";
export type { ClientOptions } from "./program.js";
export type { Event } from "./schemas/event.js";
export type { Status } from "./schemas/status.js";
export type { State, Waited } from "./schemas/wait.js";
