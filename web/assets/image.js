// The view of one image, and the marks that say whether its keywords are right. Only the server takes marks.
const FIRST_KEYWORDS = 24;
const TAG_VERDICTS = {
  wrong: "Wrong: the picture does not show it",
  missing: "Missing: the picture shows it, and nobody tagged it",
  kept: "Kept: the picture bears it out",
  unjudged: "Unjudged: it is no keyword, or too rare",
};
let corrections = [];
let saving = Promise.resolve(); // marks are sent one after another, so that the last click counts

const say = (message) => document.querySelectorAll(".status").forEach((line) => fill(line, message));
const verdictOf = (id, keyword) => corrections.find((c) => c.image_id === id && c.keyword === keyword)?.verdict;
const showMarks = () => document.querySelectorAll(".marks button").forEach((button) => button.show());

function mark(image_id, keyword, verdict) { // `verdict` is a function, since it depends on the marks before it
  return whileBusy(saving = saving.then(async () => {
    const answer = await source.correct({ image_id, keyword, verdict: verdict() });
    corrections = [...corrections.filter((c) => c.image_id !== image_id), ...answer.corrections];
    showMarks();
    say(answer.note);
    return true;
  }).catch((error) => say(`Not saved: ${error.message}`)));
}

function marks(id, keyword) {
  const button = (verdict, name) => {
    const onclick = () => mark(id, keyword, () => (verdictOf(id, keyword) === verdict ? "undone" : verdict));
    const show = () => Object.assign(made, { ariaPressed: verdictOf(id, keyword) === verdict });
    const made = make(`button.${verdict}`, { onclick, show, ariaLabel: `${name}: ${keyword}` }, name);
    return show();
  };
  return source.correct && text("div.marks", button("right", "Right"), button("wrong", "Wrong"));
}

function evidence(state, { keyword, page, close }, sources) {
  const alt = `${keyword} on page ${page}`;
  if (close) return text("div.sources", to("a", { ...state, box: keyword }, picture(close, alt, true)));
  if (page) return text("small", `On page ${page}.`);
  const shown = (one) => Object.assign(
    to("a", { ...state, image: one.image_id, box: "" },
      picture(one.picture, one.image_id), text("small", one.weight.toFixed(2))),
    { title: [one.image_id, one.tags?.join(", "), credit(one)].filter(Boolean).join("\n") });
  if (sources?.length) return oneStop(text("div.sources", sources.map(shown)));
  return text("small", sources ? "It comes from no reference image." : "Its reference images are not on this page.");
}

// Returns a row for each keyword. Their reference images follow when the source has found them.
function keywordRows(state, image, pairs) {
  const places = pairs.map(() => text("div"));
  const show = (found) => pairs.forEach((pair, n) => fill(places[n], evidence(state, pair, found[n].sources)));
  const asked = { id: image.image_id, keyword: pairs.map(({ keyword }) => keyword), top: 4 };
  const failed = (error) => pairs.some(({ page }) => page) ? show(pairs) : fill(places[0], text("small", error.message));
  if (pairs.length) whileBusy(source.why(asked).then(({ keywords }) => show(keywords), failed));
  return pairs.map(({ keyword, score }, n) => text("div.keyword",
    text("div", text("div.row", chip(keyword), text("b", score.toFixed(2))), bar(score), marks(image.image_id, keyword)),
    places[n]));
}

function keywordList(state, image, pairs) {
  const rest = pairs.slice(FIRST_KEYWORDS);
  const onclick = ({ target }) => {
    const rows = present(keywordList(state, image, rest));
    target.replaceWith(...rows);
    rows[0].querySelector("a").focus();
  };
  return [
    keywordRows(state, image, pairs.slice(0, FIRST_KEYWORDS)),
    rest.length > 0 && make("button.chip", { onclick }, `${count(rest.length, "more keyword")}`),
  ];
}

function additions({ image_id, keywords }) {
  const list = text("div");
  const input = make("input", { placeholder: "A keyword that is missing", ariaLabel: "Keyword to add" });
  const isListed = ({ keyword }) => keywords.some((pair) => pair.keyword === keyword);
  const show = () => fill(list, corrections.filter((c) => c.image_id === image_id && !isListed(c)).map(({ keyword }) =>
    text("div.keyword", text("div", text("div.row", text("span.chip", keyword)), marks(image_id, keyword)),
      text("small", "From the corrections, and not in the index."))));
  const onsubmit = async (event) => {
    event.preventDefault();
    if (input.value.trim() && await mark(image_id, input.value, () => "right")) input.value = "";
    show();
  };
  show();
  return [make("form.row", { onsubmit }, input, text("button.chip", "Add")), list];
}

function imageView(state, image, asked) {
  const isAsked = ({ keyword }) => Number(asked.includes(keyword));
  const pairs = image.keywords?.toSorted((one, other) => isAsked(other) - isAsked(one));
  const boxed = pairs?.find(({ keyword, page }) =>
    page && (state.box ? keyword === state.box : asked.includes(keyword)));
  const judged = (verdict) => image.audit?.filter((row) => row.verdict === verdict).map(({ tag }) => tag).join(", ");
  const about = [
    ["Id", image.image_id], ["Page", boxed && number(boxed.page)],
    ["Owner", image.owner], ["Licence", image.licence], ["Source", outward(image.link, image.link ?? image.uri)],
    ["Caption", image.caption],
    ["Tags", image.tags?.join(", ").concat(image.more_tags ? `, and ${number(image.more_tags)} more` : "")],
    ["Wrong tags", judged("wrong")], ["Missing tags", judged("missing")], ["Near-duplicate of", image.duplicate_of],
  ];
  const explains = pairs?.length && !pairs[0].page
    ? ", with their scores, and the reference images that weigh most for each" : "";
  return text("div.columns",
    text("div", picture(boxed?.whole ?? boxed?.close ?? image.picture, image.image_id, true), facts(about),
      pairs && source.similar && to("a.chip", { like: image.image_id }, "Similar images")),
    pairs && text("div",
      source.correct && additions(image),
      text("small", count(pairs.length, "keyword") + explains),
      keywordList(state, image, pairs)));
}
