import { h } from "../lib/dom.js";
import { beginSignIn, findProvider } from "../lib/oidc.js";
import { field, form, input } from "../parts/forms.js";
import { failure, later } from "../parts/states.js";

export const brand = () => h("div", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "dateline");

async function companySignIn() {
  const provider = await findProvider();
  return (
    provider && [
      form({ submit: "Sign in with your company account", act: () => beginSignIn(provider) }),
      h("p", { class: "or" }, "or"),
    ]
  );
}

/**
 * @param {string} problem Why the last token or sign-in failed, if one did.
 * @param {(token: string) => Promise<void>} enter
 */
export function signInPage(problem, enter) {
  /** @param {import("../lib/route.js").Params} values */
  const act = ({ token }) => enter(token.trim().replace(/^Bearer /i, ""));
  const title = "A token is three parts of letters and digits, joined by dots";
  return h(
    "main",
    { class: "sign-in" },
    brand(),
    h(
      "div",
      { class: "card form" },
      h("h1", {}, "Sign in"),
      problem && failure(problem),
      later(companySignIn),
      form(
        { submit: "Use this token", act },
        field("Token", input({ name: "token", type: "password", required: true, pattern: "[ -~]+", title })),
        h(
          "p",
          { class: "muted" },
          h("code", {}, "dateline token --role analyst"),
          " prints one. It is kept until you close the tab.",
        ),
      ),
    ),
  );
}
