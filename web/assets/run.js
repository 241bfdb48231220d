// The view of the run as a whole.
const card = (title, ...children) => text("section", text("h2", title), ...children);
const table = (rows) => text("table", rows.map((cells) => text("tr", cells.map((cell) => text("td", cell)))));
const figure = (value, name) => text("div", text("b", value), text("small", name));

function published({ counts, method }, scores) {
  const images = counts.annotated + counts.unannotated;
  const band = ({ from, to, pairs }) => pairs > 0 && [`Score ${from}–${to}`, number(pairs), bar(pairs / counts.pairs)];
  const meaning = method === "auto"
    ? "A score is tagmine's estimate of the chance that a keyword is right. Going by the scores, about " +
      `${Math.round(100 * scores?.mean)} of every 100 keywords are right, but that can be off by 10 or more.`
    : `With the method “${method}”, a score ranks the images and is not a chance.`;
  return card("What was published",
    text("div.figures",
      figure(number(counts.keywords), "different keywords"),
      figure((counts.pairs / images).toFixed(1), "keywords an image"),
      figure(number(counts.annotated), "images with any"),
      figure(number(counts.unannotated), "images with none")),
    scores && [
      text("p", `${meaning} To measure how many really are right, label some images and use “tagmine evaluate”.`),
      table(scores.bands.map(band).filter(Boolean)),
    ]);
}

function judgedTags({ counts: { tags = {} } }) {
  const total = sum(Object.values(tags));
  const row = ([verdict, meaning]) => tags[verdict] && [meaning, number(tags[verdict]), bar(tags[verdict] / total)];
  return total > 0 && card("The tags that came in", table(Object.entries(TAG_VERDICTS).map(row).filter(Boolean)));
}

function outcomes({ counts, inputs }, failures) {
  return Object.entries(counts.rows).map(([collection, statuses]) => {
    const example = ({ image_id, uri, error }) =>
      text("p", text("small", [uri ?? image_id, error].filter(Boolean).join(": ")));
    const reason = (status, rows, examples = failures[collection]?.[status]) => !examples ? status
      : text("details", text("summary", status), examples.map(example), rows > examples.length &&
        text("p", text("small", `and ${number(rows - examples.length)} more, which the table images/ lists`)));
    const total = sum(Object.values(statuses));
    const rows = Object.entries(statuses).map(([status, n]) =>
      [reason(status, n), number(n), bar(n / total, status !== "ok")]);
    return text("div", text("h3", `${inputs.targets ? collection : "input"}: ${count(total, "row")}`), table(rows));
  });
}

function failingHosts({ counts }, hosts) {
  const row = ({ host, rows, reasons }) => {
    const known = Object.entries(reasons), isComplete = sum(Object.values(reasons)) === rows;
    const named = known.map(([status, n]) => (isComplete ? `${status} ${number(n)}` : status));
    return [host ?? "(none)", number(rows), text("small", [...named, ...(isComplete ? [] : ["…"])].join(", "))];
  };
  const failed = sum(Object.values(counts.rows).map(({ ok, ...others }) => sum(Object.values(others))));
  const others = failed - sum(hosts.map(({ rows }) => rows));
  return hosts.length > 0 && card("Hosts with the most failures", table(hosts.map(row)),
    others > 0 && text("small", `${count(others, "more row")} failed elsewhere.`));
}

function timings({ timings: { total, ...stages } }) {
  const rows = Object.entries(stages).map(([stage, seconds]) =>
    [stage, `${seconds.toFixed(2)} s`, bar(seconds / total)]);
  return card(`Stage timings: ${total.toFixed(1)} s in all`, table(rows),
    text("small", "Reused stages are not listed."));
}

function runCards(overview, { scores, failures, hosts }) {
  return [
    overview.method && published(overview, scores),
    card("Outcomes by reason", outcomes(overview, failures)),
    failingHosts(overview, hosts),
    judgedTags(overview),
    card("Inputs and settings", facts([
      ["Reference", overview.inputs.reference], ["Targets", overview.inputs.targets], ["Encoder", overview.encoder],
      ["Method", overview.method], ["Published", `${overview.published.slice(0, 16).replace("T", " ")} UTC`],
    ])),
    timings(overview),
  ];
}
