// The server's source of data, which asks the JSON API that docs/review.md describes. It mirrors embedded.js.
async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Is “tagmine serve” still running?");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const asking = (path) => (fields = {}) => {
  const pairs = Object.entries(fields).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return request(`${path}?${new URLSearchParams(pairs)}`);
};
const PATHS = "overview keywords run query search similar image why audit corrections corrected".split(" ");
const headers = { "Content-Type": "application/json" };

const source = {
  ...Object.fromEntries(PATHS.map((path) => [path, asking(path)])),
  correct: (mark) => request("corrections", { method: "POST", headers, body: JSON.stringify(mark) }),
};
