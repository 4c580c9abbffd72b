// The frame around every page: navigation, the person who is signed in, and loading the page that the link names.

import { failedWith } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { showHelp } from "./lib/keys.js";
import { href, parseRoute, refresh } from "./lib/route.js";
import { may, session, signOut } from "./lib/session.js";
import { PAGES } from "./pages/index.js";
import { brand } from "./pages/sign-in.js";
import { actions, button, heading, icon, id, link } from "./parts/basics.js";
import { closeDialogs } from "./parts/dialog.js";
import { filterBar } from "./parts/forms.js";
import { empty, failure, loading, toasts } from "./parts/states.js";

const THEME = "dateline.theme";
const main = h("main", { tabindex: -1 });
const nav = h("nav", { "aria-label": "Pages" });
let shownPage = "";
let visit = new AbortController();

const allowedPages = () => Object.entries(PAGES).filter(([, page]) => page.menu && may(...page.roles));

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) === system)
    localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(THEME);
  applyTheme();
}

/** @param {string} current */
function showMenu(current) {
  const items = allowedPages().map(([name, { title, menu }], at, all) => [
    menu?.group !== all[at - 1]?.[1].menu?.group && h("p", {}, menu?.group),
    link(
      [icon(menu?.icon ?? ""), title],
      name,
      {},
      { "data-key": `g ${menu?.key}`, "aria-current": name === current && "page" },
    ),
  ]);
  fill(nav, items);
}

/** @param {Api<"Identity">} caller */
export function showShell({ sub, roles, entities }) {
  const person = h(
    "div",
    { class: "person" },
    h("strong", {}, id(sub)),
    h("small", {}, roles.join(", ")),
    entities && h("small", {}, `Confined to ${entities.join(", ")}`),
  );
  const tools = actions(
    button("Keys", showHelp, { class: "quiet", "data-key": "?", "data-hint": "This help" }),
    button("Theme", switchTheme, { class: "quiet", "data-key": "t", "data-hint": "Light or dark" }),
    button("Sign out", signOut, { class: "quiet" }),
  );
  const skip = button("Skip to the page", () => main.focus(), { class: "skip" });
  shownPage = "";
  fill(document.body, h("aside", {}, skip, brand(), nav, h("footer", {}, person, tools)), main, toasts);
}

/** Stops whatever the page is still doing, and forgets what it showed. */
export function leaveShell() {
  visit.abort();
  fill(main);
  fill(toasts);
}

/**
 * @param {string} name
 * @param {import("./lib/route.js").Params} params
 * @param {AbortSignal} left
 */
async function content(name, params, left) {
  if (!name)
    return [
      heading("Nothing to show", ""),
      empty("This token only sends data", "The console needs the role reader, analyst, auditor or admin."),
    ];
  if (!Object.hasOwn(PAGES, name))
    return [heading("No such page", ""), empty("The link may be cut short", link("Go to the start", ""))];
  const { title, roles, render } = PAGES[name];
  if (!may(...roles))
    return [
      heading(title, ""),
      empty("Your token does not allow this page", `It needs the role ${roles.join(" or ")}.`),
    ];
  const remedies = () =>
    actions(
      button("Back", () => history.back(), { class: "quiet" }),
      button("Try again", refresh),
    );
  return render(params, left).catch((error) => [
    heading(title, ""),
    failedWith(error, 400) && filterBar(name, params, []),
    failure(error, remedies()),
  ]);
}

export async function showPage() {
  if (!session.caller) return;
  const { page, params } = parseRoute(location.hash);
  const name = page || (allowedPages()[0]?.[0] ?? "");
  if (name !== page) history.replaceState(null, "", href(name));
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const isSamePage = name === shownPage;
  const focusedField = isSamePage && main.querySelector(".filters :focus")?.getAttribute("name");
  closeDialogs();
  showMenu(PAGES[name]?.under ?? name);
  document.title = `${PAGES[name]?.title ?? "Console"} · dateline`;
  // The old page stays in view while the same one loads, but no key may act on it.
  main.inert = true;
  if (!isSamePage) fill(main, loading());
  const parts = await content(name, params, signal);
  if (signal.aborted) return;
  fill(main, ...parts);
  main.inert = false;
  shownPage = name;
  if (!isSamePage) scrollTo(0, 0);
  /** @type {HTMLElement} */ (main.querySelector(`.filters [name="${focusedField}"]`) ?? main).focus({
    preventScroll: true,
  });
}
