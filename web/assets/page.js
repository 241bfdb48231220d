// Shows what the address names, from either source of data, and keeps the address, the history and the focus in step.
const PAGE_HITS = 60, LISTED_KEYWORDS = 300, TYPING_PAUSE = 150;
let overview, words; // of the snapshot that is shown
let shown = {}; // the addresses of the list and of the image that are on the page
let turn = 0, pending = 0, typing, isEditing = false;

const stateNow = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const withoutImage = ({ image, box, ...state }) => state;
const keywordsOf = (terms, not) =>
  [...new Set(terms.filter((t) => t.entry && t.not === not).map((t) => t.entry.keyword))];
const termsOf = ({ q = "" }) => parse(q.trim() || !words.keywords.length ? q : quoted(words.keywords[0].keyword), words);

function whileBusy(work) {
  document.body.ariaBusy = Boolean(++pending);
  return work.finally(() => (document.body.ariaBusy = Boolean(--pending)));
}

// ---- The lists. Each view returns a title, and any of: notes, links, a function that finds hits, and sidebar entries.

function keywordsView(state) {
  const terms = termsOf(state), unknowns = terms.filter((term) => !term.entry), [unknown] = unknowns;
  const [word, not] = [keywordsOf(terms, false), keywordsOf(terms, true)];
  const mayRank = source.search && !terms.some((term) => term.not);
  const ranked =
    { title: `“${state.q?.trim()}”`, find: (page) => source.search({ text: state.q, ...page }), isRanking: true };
  if (!words.keywords.length && !unknown) {
    const why = overview.method
      ? "No keyword was likely enough; --min-score lowers the cut." : "“tagmine run” gives them keywords.";
    return { title: source.sample ? "Some of the images" : "No keywords", notes: [why], find: source.sample };
  }
  if (unknown) {
    const dropped = words.findDropped(unknown.typed), isSentence = mayRank && unknowns.length > 1;
    const close = dropped || isSentence ? [] : resembling(unknown.typed, words);
    const query = (keyword) => replaced(state.q, unknown, keyword);
    const links = chips("Did you mean",
      close.slice(0, 6).map(({ keyword }) => to("a.chip", { q: query(keyword) }, keyword)));
    const leftOut = dropped && !isSentence &&
      `The tag “${dropped.tag}” was left out as ${dropped.reason}. “tagmine run --keep” makes it a keyword.`;
    const instead = `“${unknown.typed}” is no keyword, so images are ranked by how well they fit the text.`;
    const view = { links, ...(close.length && { listed: close, query }) };
    return mayRank
      ? { ...view, ...ranked, notes: [instead, leftOut] }
      : { ...view, title: `No keyword “${unknown.typed}”`, notes: [leftOut] };
  }
  if (!word.length) return { title: "Add a keyword to search for" };
  if (mayRank && state.rank && state.q) {
    const exact = to("a.chip", { q: state.q }, "Only images with these keywords");
    return { ...ranked, chosen: word, links: chips("", [exact]) };
  }
  const related = terms.length === 1 ? terms[0].entry.related.map(chip) : [];
  const rank = mayRank && state.q ? [to("a.chip.other", { q: state.q, rank: 1 }, "Rank all images for this text")] : [];
  return {
    title: [...word, ...not.map((keyword) => `not ${keyword}`)].join(", "),
    links: chips(related.length > 0 && "Related", [...related, ...rank]),
    find: (page) => source.query({ word, not, ...page }),
    chosen: word,
  };
}

function similarView({ like }) {
  return { title: `Images like ${like}`, find: (page) => source.similar({ id: like, ...page }), isRanking: true };
}

function auditView({ view, verdict = "wrong", q = "" }) {
  const choice = (name) => current(to("a.chip", { view, q, verdict: name }, name), name === verdict);
  return {
    title: `Tags that are ${verdict}${q.trim() && `: ${q}`}`, noun: "tag", notes: [TAG_VERDICTS[verdict]?.concat(".")],
    links: chips("", Object.keys(TAG_VERDICTS).map(choice)),
    find: (page) => source.audit({ verdict, tag: q.trim(), ...page }),
    link: (keyword) => ({ view, verdict, q: keyword }),
    chosen: [words.find(q)?.keyword],
  };
}

function correctionsView() {
  return { title: "Corrections", noun: "correction", find: (page) => source.corrected(page) };
}

function hitCard(state, hit, chosen) {
  const byline = credit(hit) || URL.parse?.(hit.link ?? "")?.host, score = hit.score ?? hit.picture_score;
  const keyword = hit.keyword ?? (!hit.tag && chosen.length === 1 && chosen[0]);
  return text("article.hit",
    to("a", { ...state, image: hit.image_id }, picture(hit.picture, hit.image_id)),
    text("div",
      (hit.tag ?? hit.keyword) && text("p.word", hit.tag ?? hit.keyword),
      text("div.row", make("span.line", { title: label(hit) }, label(hit)),
        Number.isFinite(score) && text("b", score.toFixed(2))),
      hit.page && text("small.line", `page ${hit.page}`),
      byline && make("small.line", { title: byline }, outward(hit.link, byline, -1)),
      keyword && marks(hit.image_id, keyword)));
}

function showKeywords(view, most = LISTED_KEYWORDS) {
  const { listed = words.keywords, chosen = [], query = quoted, link = (keyword) => ({ q: query(keyword) }) } = view;
  const item = ({ keyword, images }) =>
    current(to("a.row", link(keyword), text("span", keyword), text("small", number(images))), chosen.includes(keyword));
  const onclick = () => {
    showKeywords(view, most + 1000);
    $("keywords").children[most].focus();
  };
  const focused = [...$("keywords").children].indexOf(document.activeElement);
  const reach = Math.max(most, focused + 1);
  fill($("keywords"), listed.slice(0, reach).map(item),
    listed.length > reach && make("button", { onclick }, text("small", `${number(listed.length - reach)} more…`)));
  oneStop($("keywords"));
  if (focused >= 0) $("keywords").querySelector("[tabindex='0']")?.focus();
}

function extent({ hits, total, more, at_least }, offset, { noun = "image", isRanking }) {
  if (!hits.length) return offset ? "The list ends before this page." : `No ${noun}s`;
  const range = `${number(offset + 1)} to ${number(offset + hits.length)}`;
  if (isRanking) return `Ranks ${range}`;
  const all = at_least ? `${number(at_least)} or more ${noun}s` : count(total ?? hits.length, noun);
  return offset || more ? `${range} of ${all}` : all;
}

// Asks the source, and returns a function that shows the answer, since a later address may have overtaken it.
async function listView(state) {
  const views = { audit: source.audit && auditView, corrections: source.correct && correctionsView };
  const view = (views[state.view] || (state.like && source.similar ? similarView : keywordsView))(state);
  const page = Math.max(1, parseInt(state.page) || 1), offset = (page - 1) * PAGE_HITS;
  const found = await view.find?.({ offset, limit: PAGE_HITS }).catch((error) => ({ error: error.message }));
  return () => {
    const notes = present([view.notes, found?.note, found?.error]).map((note) => text("p.note", note));
    fill($("heading"), text("h2", view.title),
      found?.hits && text("small", extent(found, offset, view)), notes, view.links);
    fill($("hits"), found?.hits?.map((hit) => hitCard(state, hit, view.chosen ?? [])));
    fill($("pages"),
      page > 1 && to("a.chip", { ...state, page: page > 2 && page - 1 }, "Previous"),
      found?.more && to("a.chip", { ...state, page: page + 1 }, "Next"));
    showKeywords(view);
  };
}

async function runView() {
  const run = await source.run();
  return () => fill($("run"), runCards(overview, run));
}

// ---- The frame

function showHeader(state) {
  const { counts, inputs, name } = overview, ok = targetCount(overview);
  const views = {
    "": "Images",
    audit: overview.has_audit && "Tag audit",
    corrections: source.correct && "Corrections",
    run: "The run",
  };
  const wasFocused = $("views").contains(document.activeElement);
  document.title = present([state.q?.trim(), name, "tagmine"]).join(" · ");
  fill($("name"), name);
  fill($("summary"), overview.method
    ? `${count(words.keywords.length, "keyword")} for ${count(ok, "image")}` +
      (inputs.reference && inputs.targets ? `, from ${number(counts.reference_images)} in the reference` : "")
    : `${count(ok, "image")} read`);
  fill($("views"), Object.entries(views).map(([view, title]) =>
    title && current(to("a", { view }, title), view === (state.view ?? ""))));
  if (wasFocused) $("views").querySelector("[aria-current]")?.focus();
  $("search").placeholder = $("search").ariaLabel =
    state.view === "audit" ? "Find a tag" : source.search ? "Keywords, or any text" : "Search keywords";
  document.querySelector("aside").hidden = !overview.method || state.view === "corrections";
  $("images").hidden = state.view === "run";
  $("run").hidden = state.view !== "run";
}

function showImage(state, image) {
  const close = make("button.chip", { onclick: () => $("detail").close() }, "Close");
  const back = history.state?.depth > 1 && make("button.chip", { onclick: () => history.back() }, "Back");
  const title = make("h2", { id: "title" }, image.error ? state.image : label(image));
  const asked = state.like || state.view ? [] : keywordsOf(termsOf(state), false);
  fill($("detail"),
    text("div.top", text("div.row", title, back, close), make("p.status", { role: "status" })),
    image.error ? text("p.columns", image.error) : imageView(state, image, asked));
  if (!$("detail").open) $("detail").showModal();
  $("detail").scrollTo(0, 0);
  close.focus();
}

async function show() {
  const mine = ++turn, state = stateNow(), list = withoutImage(state);
  const now = await source.overview();
  if (now.snapshot !== overview?.snapshot) [words, overview, shown] = [vocabulary(await source.keywords()), now, {}];
  const wanted = { list: address(list), image: state.image && address(state) };
  const isNew = wanted.list !== shown.list;
  const [showList, image, marked] = await Promise.all([
    isNew && (list.view === "run" ? runView() : listView(list)),
    state.image && source.image({ id: state.image }).catch((error) => ({ error: error.message })),
    source.corrections &&
      saving.then(() => source.corrections()).catch((error) => ({ corrections: [], error: error.message })),
  ]);
  if (mine !== turn) return;
  const before = shown;
  [shown, corrections] = [wanted, marked?.corrections ?? []];
  if (!image) $("detail").close();
  if (isNew) {
    if (!isEditing) $("search").value = state.q ?? "";
    showHeader(state);
    showList();
    if (before.list) scrollTo(0, 0);
  }
  if (image) showImage(state, image);
  else if (!isNew && before.image && !$("hits").contains(document.activeElement)) {
    [...$("hits").querySelectorAll(".hit > a")].find((link) => link.hash === before.image)?.focus();
  }
  const isLost = document.activeElement === document.body || !document.activeElement.checkVisibility();
  if (isLost && before.list) $(state.view === "run" ? "run" : "heading").focus({ preventScroll: true });
  showMarks();
  say(marked?.error);
}
const update = () => whileBusy(show().catch((error) => say(error.message)));

// `depth` counts the entries of the history since an image was opened from the list, so that Close can undo them all.
function go(hash, how = "pushState") {
  const isImage = new URLSearchParams(hash.slice(1)).has("image"), depth = history.state?.depth;
  if (hash === location.hash) return update();
  history[how]({ depth: isImage && (stateNow().image ? depth && depth + 1 : 1) }, "", hash);
  return update();
}

function search() { // one spell of typing is one entry of the history
  const { view, verdict } = stateNow(), how = isEditing ? "replaceState" : "pushState";
  isEditing = true;
  return go(address({ ...(view === "audit" && { view, verdict }), q: $("search").value }), how);
}

$("search").oninput = () => {
  const mine = (typing = Symbol());
  whileBusy(new Promise((done) => setTimeout(done, TYPING_PAUSE)).then(() => typing === mine && search()));
};
$("search").onkeydown = async ({ key, isComposing }) => {
  if (key !== "Enter" || isComposing) return;
  typing = null;
  await search();
  isEditing = false;
  ($("hits").querySelector("a") ?? $("heading").querySelector("a"))?.focus();
};
$("detail").onclose = () => {
  if ($("detail").open || !stateNow().image) return;
  if (history.state?.depth) history.go(-history.state.depth);
  else go(address(withoutImage(stateNow())), "replaceState");
};
$("detail").onmousedown = ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = $("detail").getBoundingClientRect();
  if (target === $("detail") && (x < left || x > right || y < top || y > bottom)) $("detail").close();
};
onclick = (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  [typing, isEditing] = [null, false];
  go(link.getAttribute("href"));
};
onpopstate = () => {
  [typing, isEditing] = [null, false];
  update();
};
onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  $("search").select();
};
arrows($("hits"), ".hit > a");
update();
