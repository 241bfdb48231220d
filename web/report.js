// Text from the web reaches the page only through `append`, which makes text nodes.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { run, images, keywords } = data;
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const present = (children) => children.flat(2).filter(Boolean);
const fill = (element, ...children) => element.replaceChildren(...present(children));

function make(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}
const text = (name, ...children) => make(name, {}, ...children);
const link = (href, label) => (href ? make("a", { href, target: "_blank", rel: "noopener noreferrer" }, label) : label);
const chip = (word) => make("button.chip.line", { onclick: () => choose(word) }, word);
const facts = (pairs) => text("dl", pairs.map(([name, value]) => value && [text("dt", name), text("dd", value)]));
// An id that tagmine derived from a URI says less than the file's name does.
const label = ({ image_id, uri }) => (/^[0-9a-f]{16}$/.test(image_id) && uri?.split("/").pop()) || image_id;
const credit = (image) => [image.owner, image.licence].filter(Boolean).join(" · ");

function bar(share, bad) {
  const filled = text("span");
  filled.style.width = `${100 * share}%`;
  return text(bad ? "span.bar.bad" : "span.bar", filled);
}

function picture(place, alt) {
  const [url, edges] = data.pictures[place] ?? [];
  const src = data.urls[url];
  if (!src) return text("span.picture", text("small", "no picture"));
  const image = make("img", { src, alt });
  if (!edges) return text("span.picture", image);
  const [left, top, right, bottom] = edges.map((share) => 100 * share);
  const box = text("span.box");
  box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  return text("span.picture", text("span.boxed", image, box));
}

// ---- One image

function openImage(hit) {
  const image = images[hit.image];
  const source = ([place, weight]) => {
    const { picture: shown, image_id, tags } = images[place];
    const title = [image_id, tags.join(", "), credit(images[place])].filter(Boolean).join("\n");
    const onclick = () => openImage({ image: place, back: hit });
    return make("button", { title, onclick }, picture(shown, image_id), text("small", weight.toFixed(2)));
  };
  const evidence = (word, sources) => {
    const found = keywords.find((k) => k.word === word)?.hits?.find((other) => other.image === hit.image && other.page);
    if (found) return text("div.sources", make("button", { onclick: () => openImage(found) }, picture(found.close, word)));
    if (sources?.length) return text("div.sources", sources.map(source));
    return text("small", sources ? "It comes from no reference image." : "Not on this page: see “tagmine why”.");
  };
  const keyword = ({ word, score, sources }) =>
    text("div.keyword",
      text("div", text("div.row", chip(word), text("b", score.toFixed(2))), bar(score)),
      evidence(word, sources));
  const about = [
    ["Id", label(image) !== image.image_id && image.image_id], ["Page", hit.page && number(hit.page)],
    ["Owner", image.owner], ["Licence", image.licence], ["Source", link(image.link, image.link ?? image.uri)],
    ["Caption", image.caption], ["Tags", image.tags.join(", ")],
  ];
  const onclick = () => (hit.back ? openImage(hit.back) : $("detail").close());
  fill($("detail"),
    text("div.row", text("h2", label(image)), make("button.chip", { onclick }, hit.back ? "Back" : "Close")),
    text("div.columns",
      text("div", picture(hit.whole ?? image.picture, image.image_id), facts(about)),
      image.keywords && text("div",
        text("small", hit.page ? "Keywords" : "Keywords, and the reference images behind them, with weights"),
        image.keywords.map(keyword))));
  if (!$("detail").open) $("detail").showModal();
}

// ---- Search

const normalise = (typed) => typed.normalize("NFKC").toLowerCase().split(/\s+/).filter(Boolean).join(" ");
const bySpelling = new Map([ // later entries win: the commoner keyword, and the exact spelling
  ...keywords.toReversed().flatMap((keyword) => keyword.spellings.map((spelling) => [spelling, keyword])),
  ...keywords.toReversed().map((keyword) => [normalise(keyword.word), keyword]),
]);

function parse(typed) { // into the longest phrases that are keywords
  const terms = [];
  for (let words = normalise(typed).split(" ").filter(Boolean); words.length; ) {
    const phrase = (length) => words.slice(0, length).join(" ");
    const bare = (length) => phrase(length).replace(/^-|[",]/g, "");
    let length = Math.min(words.length, 20);
    while (length > 1 && !bySpelling.has(phrase(length)) && !bySpelling.has(bare(length))) length -= 1;
    const exact = bySpelling.get(phrase(length));
    const keyword = exact ?? bySpelling.get(bare(length));
    if (keyword || bare(length)) terms.push({ typed: bare(length), keyword, not: !exact && words[0].startsWith("-") });
    words = words.slice(length);
  }
  return terms;
}

function scoresOf({ word, hits = [] }) { // of every image on this page that is known to have the keyword
  const own = images.flatMap((image, place) =>
    (image.keywords ?? []).filter((k) => k.word === word && k.score > 0).map((k) => ({ image: place, score: k.score })));
  return new Map([...own, ...hits].map((hit) => [hit.image, hit]));
}

function combine(wanted, unwanted) {
  const [required, excluded] = [wanted.map(scoresOf), unwanted.map(scoresOf)];
  const likely = (hit) => hit?.score >= run.method.min_score - 0.0005; // scores here are rounded
  return [...required[0].values()]
    .filter(({ image }) => required.every((has) => has.has(image)) && !excluded.some((has) => likely(has.get(image))))
    .map((hit) => ({ ...hit, score: Math.min(...required.map((has) => has.get(hit.image).score)) }))
    .sort((one, other) => other.score - one.score);
}

function resembling(typed) { // those that hold the text, then those that share most of its pairs of letters
  const pairs = (word) => new Set([...` ${word}`].map((letter, place) => letter + (word[place] ?? " ")));
  const ours = pairs(typed);
  const likeness = ({ spellings: [word] }) => {
    const theirs = pairs(word), shared = [...ours].filter((pair) => theirs.has(pair)).length;
    return word.startsWith(typed) ? 3 : word.includes(typed) ? 2 : (2 * shared) / (ours.size + theirs.size);
  };
  return keywords.map((k) => [likeness(k), k]).filter(([x]) => x >= 0.45).sort((a, b) => b[0] - a[0]).map(([, k]) => k);
}

function showHits(hits, ...heading) {
  fill($("heading"), heading);
  fill($("hits"), hits.map((hit) => {
    const image = images[hit.image];
    const byline = credit(image) || URL.parse?.(image.link ?? "")?.host;
    return text("article.hit",
      make("button", { onclick: () => openImage(hit) }, picture(hit.close ?? image.picture, image.image_id)),
      text("div",
        text("div.row", text("span.line", label(image)), hit.score >= 0 && text("b", hit.score.toFixed(2))),
        hit.page && text("small.line", `page ${hit.page}`),
        byline && make("small.line", { title: byline }, link(image.link, byline))));
  }));
}

function search() {
  const terms = parse($("search").value), unknown = terms.find((term) => !term.keyword);
  const chosen = (not) => terms.filter((term) => term.keyword && term.not === not).map((term) => term.keyword);
  const wanted = terms.length ? chosen(false) : keywords.slice(0, 1), unwanted = chosen(true);
  const listed = unknown ? resembling(unknown.typed).slice(0, 100) : keywords.filter((keyword) => keyword.hits);
  fill($("keywords"), listed.map((keyword) =>
    make("button.row", { onclick: () => choose(keyword.word), ariaPressed: wanted.includes(keyword) },
      text("span.line", keyword.word), text("small", number(keyword.images)))));
  const title = text("h2", [...wanted.map((k) => k.word), ...unwanted.map((k) => `not ${k.word}`)].join(", "));
  if (unknown) {
    const partial = data.all_keywords > keywords.length && `This page knows the ${number(keywords.length)} commonest.`;
    showHits([], text("h2", `No keyword “${unknown.typed}”`), partial && text("small", partial),
      listed.length > 0 && text("div.chips", text("small", "Did you mean"), listed.slice(0, 6).map((k) => chip(k.word))));
  } else if (!wanted.length) {
    showHits([], text("h2", "Add a keyword to search for"));
  } else if (terms.length <= 1 && wanted[0].hits) {
    const [{ hits, related, images: total }] = wanted;
    showHits(hits, title, text("small", (hits.length < total ? `the best ${hits.length} of ` : "") + count(total, "image")),
      related.length > 0 && text("div.chips", text("small", "Related"), related.map(chip)));
  } else {
    const hits = combine(wanted, unwanted);
    const whole = [...wanted, ...unwanted].every((keyword) => keyword.hits?.length === keyword.images);
    const note = whole ? "" : " among those on this page; “tagmine query” searches the whole index";
    showHits(hits.slice(0, 200), title, text("small", count(hits.length, "image") + note));
  }
}

function choose(word) {
  $("detail").close();
  $("search").value = word;
  search();
  scrollTo(0, 0);
}

// ---- The run

const card = (title, ...children) => text("section", text("h2", title), ...children);
const table = (rows) => text("table", rows.map((cells) => text("tr", cells.map((cell) => text("td", cell)))));

function outcomes() {
  const example = ({ image_id, uri, error }) => text("p", text("small", [uri ?? image_id, error].filter(Boolean).join(": ")));
  const reason = (status, examples = data.failures.examples[status]) =>
    examples ? text("details", text("summary", status), examples.map(example)) : status;
  return Object.entries(run.counts.rows).map(([collection, statuses]) => {
    const total = sum(Object.values(statuses));
    const rows = Object.entries(statuses).map(([status, n]) => [reason(status), number(n), bar(n / total, status !== "ok")]);
    return [text("h3", `${run.inputs.targets ? collection : "input"}: ${count(total, "row")}`), table(rows)];
  });
}

function hosts() {
  const row = ({ host, rows, reasons }) => {
    const complete = sum(reasons.map(([, n]) => n)) === rows;
    return [host ?? "(none)", number(rows), text("small", reasons.map(([s, n]) => (complete ? `${s} ${number(n)}` : s)).join(", "))];
  };
  return data.failures.hosts.length > 0 && card("Hosts with the most failures", table(data.failures.hosts.map(row)));
}

function quality() {
  const measured = run.method.choices.held_out;
  if (!measured) return text("small", "Not measured: only the method “auto” does so, given enough tagged images.");
  const names = { precision: "precision", recall: "recall", f1: "F1", micro_f1: "micro F1", map: "mAP" };
  const figure = (value, name) => text("div", text("b", value), text("small", name));
  return [
    text("div.figures", Object.entries(names).map(([key, name]) => figure((100 * measured[key]).toFixed(1), name)),
      figure(measured.calibration_error.toFixed(3), "calibration error")),
    text("small", `On ${count(measured.images, "reference image")}, each with its own tags hidden and then taken as ` +
      "the truth. A right keyword that nobody tagged counts as wrong, so noisy tags lower these figures."),
  ];
}

function timings() {
  const { total, ...stages } = run.timings;
  const rows = Object.entries(stages).map(([stage, seconds]) => [stage, `${seconds.toFixed(2)} s`, bar(seconds / total)]);
  return card(`Stage timings: ${total.toFixed(1)} s in all`, table(rows), text("small", "Reused stages are not listed."));
}

function showView(name) {
  for (const view of ["images", "run"]) {
    $(view).hidden = view !== name;
    $(`show-${view}`).ariaPressed = view === name;
  }
}

const readable = sum(Object.values(run.counts.rows).map((statuses) => statuses.ok ?? 0));
document.title = `${data.name} · tagmine report`;
fill($("name"), data.name);
fill($("summary"), run.counts.target_images
  ? `${count(data.all_keywords, "keyword")} for ${count(run.counts.target_images, "image")}` +
    (run.inputs.targets ? `, from ${number(run.counts.reference_images)} in the reference` : "")
  : `${count(readable, "image")} read`);
fill($("run"),
  card("Outcomes by reason", outcomes()),
  hosts(),
  run.method && card("Held-out quality", quality()),
  card("Inputs and settings", facts([
    ["Reference", run.inputs.reference], ["Targets", run.inputs.targets], ["Encoder", run.encoder],
    ["Method", run.method?.name], ["Published", `${run.published.slice(0, 16).replace("T", " ")} UTC`],
  ])),
  timings());
$("show-images").onclick = () => showView("images");
$("show-run").onclick = () => showView("run");
$("search").oninput = search;
$("detail").onmousedown = ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = target.getBoundingClientRect();
  if (x < left || x > right || y < top || y > bottom) $("detail").close();
};
if (data.sample) {
  document.querySelector("aside").hidden = true;
  const why = run.method ? "No keyword was likely enough; --min-score lowers the cut." : "“tagmine run” gives them keywords.";
  showHits(data.sample.map((image) => ({ image })), text("h2", "Some of the images"), text("small", why));
} else {
  search();
}
