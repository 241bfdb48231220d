// The report's source of data, which answers from what web/contents.py embedded. It mirrors served.js.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = new Map(data.images.map((image) => [image.image_id, image]));
const held = data.images.filter((image) => image.pairs);
const lists = new Map(data.words.keywords.map(({ keyword, images }) => [keyword, { images, pairs: new Map() }]));
for (const image of held) {
  image.keywords = image.pairs.map(([place, rank, score, { page, close, whole, sources }]) => {
    const { keyword } = data.words.keywords[place];
    const pair = { keyword, rank, score, page, close: data.pictures[close], whole: data.pictures[whole], sources };
    lists.get(keyword).pairs.set(image, pair);
    return pair;
  });
}
const described = (image) => ({ ...image, picture: data.pictures[image.picture] });

const source = {
  overview: async () => data.overview,
  keywords: async () => data.words,
  run: async () => data.run,
  sample: async () => ({ hits: data.images.map(described) }),

  async query({ word, not, offset, limit }) {
    const required = word.map((keyword) => lists.get(keyword)).sort((one, other) => one.images - other.images);
    const excludes = (image, keyword) => Math.fround(lists.get(keyword).pairs.get(image)?.score) >= data.likely;
    const hits = [...required[0].pairs]
      .filter(([image]) => required.every(({ pairs }) => pairs.has(image)) && !not.some((k) => excludes(image, k)))
      .map(([image, { rank, page, close }]) => {
        const score = Math.min(...required.map(({ pairs }) => pairs.get(image).score));
        return { ...described(image), ...(close && { picture: close }), rank, page, score };
      })
      .sort((one, other) => other.score - one.score || one.rank - other.rank);
    const isWhole = required.some(({ images, pairs }) => pairs.size === images);
    const missing =
      word.length + not.length > 1 ? "others may match" : `${number(required[0].images)} have this keyword`;
    const note = `This report holds ${number(held.length)} of the ${count(targetCount(data.overview), "image")}, ` +
      `and ${missing}. “tagmine serve” shows them all.`;
    const more = offset + limit < hits.length;
    return { hits: hits.slice(offset, offset + limit), total: hits.length, more, note: !isWhole && note };
  },

  async image({ id }) {
    if (!byId.has(id)) throw new Error("This report does not hold that image.");
    return described(byId.get(id));
  },

  async why({ id, keyword }) {
    const shown = ([place, weight]) => ({ ...described(data.images[place]), weight });
    const sources = (word) => lists.get(word).pairs.get(byId.get(id)).sources?.map(shown);
    return { keywords: keyword.map((word) => ({ keyword: word, sources: sources(word) })) };
  },
};
