// Small parts of the page. Text from the web reaches it only through `append`, which makes text nodes.
const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const targetCount = ({ counts: { rows } }) => (rows.targets ?? rows.reference).ok;
const present = (children) => children.flat(3).filter(Boolean);
const fill = (element, ...children) => element.replaceChildren(...present(children));

function make(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}
const text = (name, ...children) => make(name, {}, ...children);
const facts = (pairs) => text("dl", pairs.map(([name, value]) => value && [text("dt", name), text("dd", value)]));
const outward = (href, label, tabIndex = 0) =>
  href ? make("a", { href, target: "_blank", rel: "noopener noreferrer", tabIndex }, label) : label;

// All that the page shows is named by a few fields after the # of its address.
const address = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
const to = (name, fields, ...children) => make(name, { href: address(fields) }, ...children);
const chip = (keyword) => to("a.chip", { q: quoted(keyword) }, keyword);
const chips = (title, links) => links.length > 0 && oneStop(text("div.chips", title && text("small", title), links));
const current = (link, isCurrent) => Object.assign(link, { ariaCurrent: isCurrent ? "true" : null });

// An id that tagmine derived from a URI says less than the file's name does.
const label = ({ image_id, uri }) => (/^[0-9a-f]{16}$/.test(image_id) && uri?.split("/").pop()) || image_id;
const credit = (image) => [image.owner, image.licence].filter(Boolean).join(" · ");

function bar(share, bad) {
  const filled = text("span");
  filled.style.width = `${100 * share}%`;
  return text(bad ? "span.bar.bad" : "span.bar", filled);
}

function picture(src, alt, isWhole) {
  const none = () => make("small", { ariaLabel: `${alt}: no picture` }, "no picture");
  const onerror = ({ target }) => target.replaceWith(none());
  return text(isWhole ? "span.picture.whole" : "span.picture", src ? make("img", { src, alt, onerror }) : none());
}

// Lets the arrow keys, Home and End move among the items that a selector finds in a group.
function arrows(group, selector) {
  group.onkeydown = (event) => {
    const items = [...group.querySelectorAll(selector)], at = items.indexOf(event.target);
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const top = (item) => item.getBoundingClientRect().top;
    const across = items.filter((item) => top(item) === top(items[0])).length;
    const down = across < items.length ? across : 1;
    const step =
      { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -down, ArrowDown: down, Home: -at, End: items.length - 1 - at };
    if (!(event.key in step)) return;
    event.preventDefault();
    items[at + step[event.key]]?.focus();
  };
  return group;
}

// Makes a group of links one stop for the Tab key.
function oneStop(group) {
  const links = [...group.querySelectorAll("a, button")];
  const choose = (chosen) => links.forEach((link) => (link.tabIndex = link === chosen ? 0 : -1));
  links.forEach((link) => (link.onfocus = () => choose(link)));
  choose(links.find((link) => link.ariaCurrent) ?? links[0]);
  return arrows(group, "a, button");
}
