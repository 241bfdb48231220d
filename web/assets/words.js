// Reads the search box as `tagmine query` reads its words. The server or the report lists each keyword's spellings.
const LONGEST_PHRASE = 5;
// A round trip through upper case stands in for case folding, which turns ß into ss.
const normalise = (typed) =>
  typed.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ").replaceAll("i\u0307", "i")
    .trim().replace(/\s+/g, " ");
const joined = (typed) => normalise(typed).replace(/^#(?=\p{L})|(?<=\p{L})[-_](?=\p{L})| /gu, "");
const quoted = (keyword) => (/^-|[\s",]/.test(keyword) ? `"${keyword.replaceAll('"', '""')}"` : keyword);

// Returns a function that finds an entry by its exact name, or else by ever looser spellings.
function finder(entries, name) {
  const byKey = (keys) => new Map(entries.toReversed().flatMap((entry) => keys(entry).map((key) => [key, entry])));
  const exact = byKey((entry) => [entry[name]]), normal = byKey((entry) => [normalise(entry[name])]);
  const spelled = byKey((entry) => entry.spellings.map(normalise));
  const loose = byKey((entry) => entry.spellings.map(joined));
  return (typed) =>
    exact.get(typed) ?? normal.get(normalise(typed)) ?? spelled.get(normalise(typed)) ?? loose.get(joined(typed));
}

function vocabulary({ keywords, dropped }) {
  return { keywords, find: finder(keywords, "keyword"), findDropped: finder(dropped, "tag") };
}

// Returns the terms of a query: each has what was `typed`, its keyword's `entry` if any, `not`, `start` and `end`.
function parse(query, { find, findDropped }) {
  const tokens = [...query.matchAll(/(-?)(?:["“]((?:[^"”]|"")*)["”]?|([^\s,]+))/g)].flatMap((match) => {
    const [whole, minus, phrase, word] = match, not = minus === "-";
    const typed = phrase?.replaceAll('""', '"') ?? word, start = match.index + minus.length;
    if (!phrase || find(typed) || findDropped(typed)) return { typed, not, start, end: match.index + whole.length };
    const part = (typed, at) => ({ typed, not, start: at, end: at + typed.length, isQuoted: true });
    return [...phrase.matchAll(/\S+/g)].map((inner) => part(inner[0], start + 1 + inner.index));
  }).filter(({ typed }) => typed.trim() && typed !== "-");
  const longest = tokens.every(({ typed }) => find(typed)) ? 1 : LONGEST_PHRASE, terms = [];
  while (tokens.length) { // a phrase may have been typed without quotes
    const phrase = (length) => tokens.slice(0, length).map(({ typed }) => typed).join(" ");
    const isPhrase = (length) => !tokens.slice(1, length).some(({ not, isQuoted }) => not && !isQuoted) &&
      (find(phrase(length)) || (!find(phrase(1)) && findDropped(phrase(length))));
    let length = Math.min(tokens.length, longest);
    while (length > 1 && !isPhrase(length)) length -= 1;
    terms.push({ ...tokens[0], typed: phrase(length), entry: find(phrase(length)), end: tokens[length - 1].end });
    tokens.splice(0, length);
  }
  return terms;
}

const replaced = (query, { start, end, isQuoted }, keyword) =>
  query.slice(0, start) + (isQuoted ? keyword : quoted(keyword)) + query.slice(end);

// Returns the keywords that hold a text, and then those that share most of its pairs of letters.
function resembling(typed, { keywords }) {
  const pairs = (word) => new Set([...` ${word}`].map((letter, place) => letter + (word[place] ?? " ")));
  const wanted = normalise(typed), ours = pairs(wanted);
  const likeness = ({ spellings: [word] }) => {
    const theirs = pairs(word), shared = [...ours].filter((pair) => theirs.has(pair)).length;
    return word.startsWith(wanted) ? 3 : word.includes(wanted) ? 2 : (2 * shared) / (ours.size + theirs.size);
  };
  return keywords.map((k) => [likeness(k), k]).filter(([x]) => x >= 0.45).sort((a, b) => b[0] - a[0]).map(([, k]) => k);
}
