// All state is in the address. Every text from the data is set as text, never as markup.
const $ = (selector) => document.querySelector(selector);
const state = () => new URLSearchParams(location.search);
const PAGE_SIZE = 12;
let latest = 0;
let about;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const note = (text) => element("p", { className: "note" }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function address(changes) {
  const next = state();
  for (const [key, values] of Object.entries({ offset: null, ...changes })) {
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
  const response = await fetch(path, body && post).catch(() => {
    throw new Error("The server does not answer.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `The server answered with status ${response.status}.`);
  return answer;
}

function wholeNumber(now, key, label, least) {
  const value = Number(now.get(key) ?? 2);
  if (!Number.isInteger(value) || value < least) throw new Error(`"${label}" takes a whole number of ${least} or more.`);
  return value;
}

function rulesOf(now) {
  const where = {};
  for (const [key, value] of now) {
    const [kind, column] = key.split(/\.(.*)/s);
    if (kind === "where") where[column] = value;
    if (kind === "min" || kind === "max") where[column] = { ...(typeof where[column] === "object" && where[column]), [kind]: value };
  }
  const rules = Object.keys(where).length ? { where } : {};
  if (now.has("repeats")) rules.repeats = now.get("repeats") === "yes";
  if (now.has("per")) rules.most_per = { [now.get("per")]: wholeNumber(now, "most", "At most", 1) };
  if (now.has("boost")) {
    const [column, value] = now.get("boost").split(/: (.*)/s);
    rules.boost = [{ where: { [column]: value }, places: wholeNumber(now, "places", "At least", 0) }];
  }
  if (now.has("offset")) rules.offset = wholeNumber(now, "offset", "The page's start", 0);
  return rules;
}

function askerOf(now) {
  if (now.has("item")) return { item: now.get("item") };
  if (now.has("q")) return { words: now.get("q") };
  return { ...(now.has("user") && { user: now.get("user") }), history: now.getAll("basket") };
}

function reasonText(item) {
  const { kind, title, item_id, share } = item.reason;
  if (kind !== "exact") return `Similar to ${title || item_id}`;
  const cause = item_id === item.item_id ? "Taken or seen before" : `Because of ${title || item_id}`;
  return `${cause} (${Math.round(100 * share)}%)`;
}

// It reads the basket at the click, because the page may still show an earlier one.
function putInBasket(id, isWanted) {
  const others = state().getAll("basket").filter((other) => other !== id);
  go(address({ basket: isWanted ? [...others, id] : others, offset: state().get("offset") }));
}

function card(item, model, { place, isShared } = {}) {
  const name = item.title || item.item_id;
  const isInBasket = state().getAll("basket").includes(item.item_id);
  const source = `picture?${new URLSearchParams({ item: item.item_id, model })}`;
  const picture = item.has_picture && element("img", { src: source, alt: "", loading: "lazy", onerror() { this.remove(); } });
  return element("li", { className: isShared ? "card shared" : "card" },
    element("a", { href: address({ item: item.item_id, q: null }), title: `Items like ${name}` },
      element("span", { className: "frame" }, picture,
        place && element("b", { className: "place" }, String(place)),
        item.is_new && element("b", { className: "new" }, "new"),
        item.is_withdrawn && element("b", { className: "withdrawn" }, "not on sale"),
        isShared && element("b", { className: "both" }, "in both")),
      element("span", { className: "title" }, name)),
    item.date && element("time", {}, item.date),
    item.reason && element("small", {}, reasonText(item)),
    element("button", {
      ariaLabel: `${isInBasket ? "Take out of" : "Add to"} the basket: ${name}`,
      onclick: () => putInBasket(item.item_id, !isInBasket),
    }, isInBasket ? "− basket" : "+ basket"));
}

function control(label, input, key) {
  input.name = key;
  input.onchange = () => go(address({ [key]: input.value }), false);
  return element("label", {}, `${label} `, input);
}

function choice(label, key, options, nothing) {
  const select = element("select", {}, nothing && new Option(nothing, ""), ...options.map((value) => new Option(value)));
  return control(label, select, key);
}

const number = (label, key, placeholder = "") => control(label, element("input", { type: "number", step: "any", placeholder }), key);

function heading(now, view, context) {
  if (view.failure) return "No list";
  if (now.has("item")) return "Similar items";
  if (now.has("q")) return "Matches";
  if (view.source === "personal") return "Recommended";
  if (!context.user) return "Popular items";
  return context.user.is_known ? "Popular items, as this customer has no history" : "Popular items, as no customer has this id";
}

function described({ model, is_live, is_saved, rows, latest_event, encoders, settings }, others) {
  const role = is_live ? "Live" : "Not live";
  const origin = is_saved ? "a saved" : "the last run's";
  const content = Object.entries(encoders).map(([modality, name]) => `${name} for ${modality}`).join(" and ") || "no encoder";
  const until = latest_event ? ` up to ${latest_event.slice(0, 10)}` : "";
  const twins = others.filter((other) => other.about?.model === model);
  const own = Object.entries(settings).filter(([key, value]) => twins.some((twin) => twin.about.settings[key] !== value));
  const differences = own.length ? ` Unlike the other, it has ${own.map((pair) => pair.join(" ")).join(", ")}.` : "";
  return `${role}: ${origin} ${model} with ${content}, on ${counted(rows, "row")}${until}.${differences}`;
}

function pages(offset, isFull) {
  const link = (text, start) => element("a", { className: "link", href: address({ offset: start }) }, text);
  return element("p", {}, offset > 0 && link("Previous page", Math.max(0, offset - PAGE_SIZE)), isFull && link("Next page", offset + PAGE_SIZE));
}

function request(now, view, model) {
  const { words, ...asker } = askerOf(now);
  const route = now.has("item") ? "similar" : words ? "search" : "recommend";
  const body = { ...asker, ...(words && { q: words }), k: PAGE_SIZE, ...rulesOf(now) };
  if (!view.about.is_live) body.model = model;
  const text = `POST ${new URL(route, location.href)}\n${JSON.stringify(body)}`;
  return element("details", {}, element("summary", {}, "The request for this list"), element("pre", {}, text));
}

function list(now, view, model, others, context) {
  const offset = Number(now.get("offset") ?? 0);
  const shared = new Set(others.flatMap((other) => other.items.map((item) => item.item_id)));
  const grid = (items) => element("ol", { className: "grid" },
    ...items.map((item, n) => card(item, model, { place: offset + n + 1, isShared: shared.has(item.item_id) })));
  const title = element("h2", {}, heading(now, view, context), " ", element("span", { className: "model" }, model));
  if (view.failure) return element("section", {}, title, element("p", { className: "fault" }, view.failure));
  return element("section", {}, title,
    note(described(view.about, others)),
    view.unknown > 0 && note(`It does not know ${counted(view.unknown, "item")} of this basket.`),
    view.source === "personal" && context.user?.is_known === false && note(`No customer has the id ${now.get("user")}, so this list is for the basket alone.`),
    view.withdrawn > 0 && note(`Not on sale: ${counted(view.withdrawn, "title")} with these words.`),
    view.hidden > 0 && note(`The rules hide ${counted(view.hidden, "title")} with these words.`),
    !view.items.length && note(now.has("q") ? "No title to show has these words." : "No item fits."),
    grid(view.items),
    view.fault && element("p", { className: "fault" }, view.fault),
    view.by_meaning && element("h3", {}, "By meaning"),
    view.by_meaning && grid(view.by_meaning),
    pages(offset, view.items.length === PAGE_SIZE),
    (!now.has("q") || view.by_meaning) && request(now, view, model));
}

function showContext(now, { basket = [], user, item }) {
  const [live] = about.models;
  const cards = (items) => items.map((each) => card(each, live));
  $("#basket").hidden = !basket.length;
  const unknown = ({ item_id }) => element("li", { className: "card fault" }, `No item has the id ${item_id}.`,
    element("button", { onclick: () => putInBasket(item_id, false) }, "− basket"));
  $("#basket ul").replaceChildren(...basket.map((each) => each.is_known ? card(each, live) : unknown(each)));
  Object.assign($("#tally"), { hidden: !basket.length, href: address({ item: null, q: null }) });
  $("#tally").textContent = `${counted(basket.length, "item")} in the basket: recommend`;
  const showsHistory = user?.count > 0 && !now.has("q");
  $("#context").hidden = !item && !showsHistory;
  const body = $("#context > div");
  body.className = item ? "opened" : "";
  if (item) {
    $("#context h2").textContent = "This item";
    const cells = Object.entries({ id: item.item_id, ...item.columns }).map(([name, cell]) => note(`${name}: ${cell}`));
    body.replaceChildren(element("ul", { className: "strip" }, ...cards([item])), element("div", {}, item.is_withdrawn && element("p", { className: "fault" }, "It is not on sale, so no list holds it."), element("p", {}, item.description), ...cells));
  } else if (showsHistory) {
    const isCut = user.items.length < user.count;
    $("#context h2").textContent = `History of ${now.get("user")} (${isCut ? `the latest ${user.items.length} of ` : ""}${counted(user.count, "item")})`;
    const strip = element("ul", { className: now.has("all") ? "strip whole" : "strip", tabIndex: 0 }, ...cards(user.items));
    const toggle = element("a", { className: "link", href: address({ all: isCut && "1" }) }, isCut ? "Show all" : "Show fewer");
    body.replaceChildren(strip, isCut || now.has("all") ? toggle : "");
  }
}

function report(text, isFault = false) {
  Object.assign($("#status"), { textContent: text, className: isFault ? "fault" : "" });
}

async function show() {
  const now = state();
  const turn = ++latest;
  for (const input of document.querySelectorAll("input, select")) input.value = now.get(input.name) ?? input.options?.[0].value ?? "";
  const rules = [...document.querySelectorAll("#rules [name]")].filter((input) => now.has(input.name)).length;
  $("#rules summary").textContent = rules ? `More rules (${rules} set)` : "More rules";
  if (rules && turn === 1) $("#rules").open = true;
  $("main").ariaBusy = "true";
  report("Loading…");
  const names = [now.get("model") ?? about.models[0], now.get("beside")].filter(Boolean);
  const asked = async (model) => ask("explorer/view", { ...askerOf(now), ...rulesOf(now), k: PAGE_SIZE, model });
  const seen = { user: now.get("user"), item: now.get("item"), history: now.getAll("basket"), shows_all: now.has("all") };
  const failed = (error) => ({ items: [], failure: error.message });
  const [context, ...views] = await Promise.all([
    ask("explorer/context", seen).catch(failed),
    ...names.map((model) => asked(model).catch(failed)),
  ]);
  if (turn !== latest) return;
  $("main").ariaBusy = "false";
  report(context.failure ?? "", true);
  showContext(now, context);
  $("#examples").hidden = Boolean(context.user?.is_known) || now.has("item") || now.has("q");
  $("#legend").hidden = !views.some((view) => view.items.some((item) => item.reason?.kind === "exact"));
  $("#lists").replaceChildren(...views.map((view, n) => list(now, view, names[n], views.filter((other) => other !== view), context)));
}

async function suggest() {
  const users = await ask(`explorer/users?${new URLSearchParams({ start: $("[name=user]").value })}`).catch(() => []);
  $("#users").replaceChildren(...users.map((user) => new Option(user)));
}

function addControls() {
  const filters = Object.entries(about.filters);
  $("#choices").append(
    ...(about.models.length > 1 ? [choice("Model", "model", about.models), choice("Beside", "beside", about.models, "none")] : []),
    ...filters.map(([name, values]) => choice(name, `where.${name}`, values, "any")));
  const boosts = filters.flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));
  $("#rules").hidden = false;
  $("#rules div").append(
    choice("Own items", "repeats", ["yes", "no"], "as fitted"),
    ...about.ranges.map((name) => element("span", {}, number(`${name} from`, `min.${name}`), " ", number("to", `max.${name}`))),
    ...(about.groups.length ? [element("span", {}, number("At most", "most", "2"), " ", choice("for each", "per", about.groups, "no cap"))] : []),
    ...(boosts.length ? [element("span", {}, number("At least", "places", "2"), " ", choice("with", "boost", boosts, "no boost"))] : []));
  const examples = about.customers.map(({ user, orders }) =>
    element("a", { className: "link", href: `?${new URLSearchParams({ user })}` }, `${user} (${counted(orders, "order")})`));
  $("#examples").append("Try one of these: ", ...examples);
}

function listen() {
  $("#customer").onsubmit = (event) => {
    event.preventDefault();
    go(address({ user: $("[name=user]").value, item: null, q: null, all: null }));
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
}

try {
  about = await ask("explorer/about");
  addControls();
  listen();
  await Promise.all([show(), suggest()]);
} catch (error) {
  report(`The explorer could not start. ${error.message} Load the page again.`, true);
}
