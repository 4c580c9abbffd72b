// Types for the console's JSDoc. `npm run types` writes api.d.ts from the OpenAPI document, so a change to the API
// that breaks the console fails the type check.

import type { components, paths } from "./api.d.ts";

type Json<Response> = Response extends { content: { "application/json": infer Body } } ? Body : never;

declare global {
  type Api<Name extends keyof components["schemas"]> = components["schemas"][Name];

  type PathWith<Method extends "get" | "post"> = {
    [Path in keyof paths]: paths[Path][Method] extends { responses: unknown } ? Path : never;
  }[keyof paths];

  type Answer<Path extends keyof paths, Method extends "get" | "post"> = paths[Path][Method] extends {
    responses: infer By;
  }
    ? Json<By[keyof By]>
    : never;

  /** The names are checked. The values come from links as text, and are the service's to check. */
  type QueryOf<Path extends keyof paths, Method extends "get" | "post"> = paths[Path][Method] extends {
    parameters: { query?: infer Query; path?: infer Ids };
  }
    ? { [Name in Names<Query> | Names<Ids>]?: string | number | boolean | null }
    : never;
}

type Names<Given> = [NonNullable<Given>] extends [never] ? never : keyof NonNullable<Given>;
