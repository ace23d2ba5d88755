// Writes src/schemas/ from fbatch's JSON Schemas, so that the types cannot drift from the program.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

await mkdir("src/schemas", { recursive: true });
for (const name of ["diff", "error", "event", "status", "wait"]) {
  const schema = JSON.parse(await readFile(`../../docs/schemas/${name}.json`, "utf8"));
  await writeFile(`src/schemas/${name}.ts`, await compile(schema, name, { additionalProperties: false }));
}
