import type { Waited } from "./schemas/wait.js";

/** The base of every error but an abort, which throws its signal's reason. The message is fbatch's own. */
export class FbatchError extends Error {
  override name = "FbatchError";
}

/** A bad argument, or an id that no item has. */
export class UsageError extends FbatchError {
  override name = "UsageError";
}

/** `fbatch.toml` is wrong. */
export class ConfigError extends FbatchError {
  override name = "ConfigError";
}

/** A valid request that could not be carried out, such as cancelling what has finished. */
export class RefusedError extends FbatchError {
  override name = "RefusedError";
}

/** The `fbatch` program could not be found. */
export class NotInstalledError extends FbatchError {
  override name = "NotInstalledError";
}

/** A batch cannot go on until the user acts. It is still queued, under `item.id`. */
export class StalledError extends FbatchError {
  override name = "StalledError";

  constructor(readonly item: Waited) {
    super(`${item.id} is ${item.state}: ${item.reason ?? "it needs the user"}`);
  }
}
