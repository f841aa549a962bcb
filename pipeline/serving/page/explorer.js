// All state is in the address. Every text from the data is set as text, never as markup.
const $ = (selector) => document.querySelector(selector);
const state = () => new URLSearchParams(location.search);
const FILTER = "where.";
let latest = 0;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function address(changes) {
  const next = state();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat().filter(Boolean)) next.append(key, value);
  }
  return `?${next}`;
}

async function go(target, moveFocus = true) {
  history.pushState(null, "", target);
  await show();
  if (moveFocus) $("#lists").focus({ preventScroll: true });
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function reasonText({ kind, title, item_id, share }) {
  const name = title || item_id;
  return kind === "exact" ? `Because of ${name} (${Math.round(100 * share)}%)` : `Similar to ${name}`;
}

function card(item, model) {
  const name = item.title || item.item_id;
  const basket = state().getAll("basket");
  const isInBasket = basket.includes(item.item_id);
  const source = `picture?${new URLSearchParams({ item: item.item_id, model })}`;
  const picture = item.has_picture && element("img", { src: source, alt: "", loading: "lazy", onerror() { this.remove(); } });
  const href = address({ item: item.item_id, q: null });
  const changed = isInBasket ? basket.filter((id) => id !== item.item_id) : [...basket, item.item_id];
  return element("li", { className: "card" },
    element("a", { href, title: `Items like ${name}` },
      element("span", { className: "frame" }, picture, item.is_new && element("b", { className: "new" }, "new")),
      element("span", { className: "title" }, name)),
    item.reason && element("small", {}, reasonText(item.reason)),
    element("button", {
      ariaLabel: `${isInBasket ? "Take out of" : "Add to"} the basket: ${name}`,
      onclick: () => go(address({ basket: changed, user: null, item: null, q: null })),
    }, isInBasket ? "− basket" : "+ basket"));
}

function choice(label, key, options, nothing) {
  const select = element("select", { onchange: () => go(address({ [key]: select.value }), false) },
    nothing && new Option(nothing, ""), ...options.map((value) => new Option(value)));
  select.name = key;
  return element("label", {}, `${label} `, select);
}

function heading(now, view) {
  if (now.has("item")) return "Similar items";
  if (now.has("q")) return "Matches";
  if (view.source === "personal") return "Recommended";
  return now.has("user") ? "Popular items, as this customer has no history" : "Popular items";
}

function fill(section, title, items, model) {
  section.hidden = !items.length;
  section.querySelector("h2").textContent = title;
  section.querySelector("ul").replaceChildren(...items.map((item) => card(item, model)));
}

async function show() {
  const now = state();
  const turn = ++latest;
  $("[name=user]").value = now.get("user") ?? "";
  $("[name=q]").value = now.get("q") ?? "";
  for (const select of document.querySelectorAll("select")) select.value = now.get(select.name) ?? select.options[0].value;
  const filters = [...now].filter(([key]) => key.startsWith(FILTER));
  const where = Object.fromEntries(filters.map(([key, value]) => [key.slice(FILTER.length), value]));
  const names = [now.get("model") ?? about.models[0], now.get("beside")].filter(Boolean);
  const asked = { where, user: now.get("user"), item: now.get("item"), words: now.get("q"), history: now.getAll("basket") };
  const failed = (error) => ({ items: [], context: [], fault: error.message });
  const view = (body) => ask("explorer/view", body).catch(failed);
  const [basket, ...views] = await Promise.all([
    asked.history.length ? view({ history: asked.history, model: names[0], k: 1 }) : { context: [] },
    ...names.map((model) => view({ ...asked, model })),
  ]);
  if (turn !== latest) return;
  const [first] = views;
  fill($("#basket"), "Basket", basket.context, names[0]);
  const title = now.has("item") ? "This item" : `History of ${asked.user} (${first.count} items)`;
  fill($("#context"), title, now.has("item") || now.has("user") ? first.context : [], names[0]);
  $("#lists").replaceChildren(...views.map((found, place) => element("section", {},
    element("h2", {}, heading(now, found), " ", element("span", { className: "model" }, names[place])),
    !found.items.length && element("p", { className: "fault" }, found.fault ?? "No item fits."),
    element("ol", { className: "grid" }, ...found.items.map((item) => card(item, names[place]))))));
}

async function suggest() {
  const users = await ask(`explorer/users?${new URLSearchParams({ start: $("[name=user]").value })}`);
  $("#users").replaceChildren(...users.map((user) => new Option(user)));
}

const about = await ask("explorer/about");
$("#choices").append(
  ...(about.models.length > 1 ? [choice("Model", "model", about.models), choice("Beside", "beside", about.models, "none")] : []),
  ...Object.entries(about.filters).map(([name, values]) => choice(name, FILTER + name, values, "any")));
$("#customer").onsubmit = (event) => {
  event.preventDefault();
  go(address({ user: $("[name=user]").value, basket: null, item: null, q: null }));
};
$("#search").onsubmit = (event) => {
  event.preventDefault();
  go(address({ q: $("[name=q]").value.trim(), item: null }));
};
$("[name=user]").oninput = suggest;
$("main").onclick = (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href).then(() => scrollTo(0, 0));
};
addEventListener("popstate", show);
await Promise.all([show(), suggest()]);
