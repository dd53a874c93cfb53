// Search, filters, pages and links for each list of items. items.html.jinja makes the elements.

const SEARCHED = ".text, bdi"; // users' and models' words, and not the labels round them
const found = new Highlight();
CSS.highlights.set("found", found);

const all = (root, selector) => [...root.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");
const wordsIn = (element) => all(element, SEARCHED).map((one) => one.textContent).join("\n");
const targetOf = (link) => link.getAttribute("href").slice(1);

class Listing {
  constructor(root) {
    this.root = root;
    this.form = root.querySelector("form");
    this.status = root.querySelector("[role=status]");
    this.buttons = all(root, ".pager button");
    this.size = Number(root.dataset.pageSize);
    this.total = Number(root.dataset.total);
    this.shared = new Map();
    this.remember(root.closest("section"));
    this.items = this.matching = [];
    this.add(root);
    this.unread = all(root, "noscript");
    this.ranges = [];
    this.page = 0;

    this.form.hidden = false;
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.elements.words.addEventListener("input", () => this.filter());
    for (const choice of all(this.form, "select, .outcomes")) choice.addEventListener("change", () => this.filter());
    root.addEventListener("toggle", () => this.start());
    for (const button of this.buttons) {
      button.addEventListener("click", () => this.turn(Number(button.value)));
    }
    this.start(); // the reader may have opened it while the page was loading
  }

  start() {
    if (!this.root.open || this.status.textContent) return;
    this.show();
    this.readInBackground();
  }

  // A turn or a training row that many items share is in the page once, and they link to it.
  remember(parent) {
    for (const element of all(parent, ".turn[id], .taught[id]")) {
      this.shared.set(element.id, { element, words: wordsIn(element) });
    }
  }

  // Called before an item is first shown, while what it shares with others is still links.
  add(parent) {
    for (const element of all(parent, "article")) {
      const shared = all(element, ".repeat").map((link) => this.shared.get(targetOf(link)).words);
      const { tags, topic } = element.dataset;
      this.items.push({ element, topic, tags: tags.split(","), texts: [wordsIn(element), ...shared] });
    }
  }

  // The items after the first page are only text, in batches, until they are read here.
  readBatch() {
    const source = this.unread.shift();
    const { content } = Object.assign(document.createElement("template"), { innerHTML: source.textContent });
    source.remove();
    this.remember(content);
    this.add(content);
  }

  readInBackground() {
    setTimeout(() => {
      if (!this.unread.length) return;
      this.readBatch();
      this.readInBackground();
    });
  }

  readAll() {
    while (this.unread.length) this.readBatch();
  }

  filter() {
    this.readAll();
    const { words, topic, outcome } = this.form.elements;
    const phrase = words.value.trim().replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(/\s+/g, "\\s+");
    this.pattern = phrase && new RegExp(phrase, "giu");
    const hits = this.items
      .filter((item) => !topic.value || item.topic === topic.value)
      .filter((item) => !phrase || item.texts.some((text) => text.search(this.pattern) >= 0));
    for (const choice of outcome) {
      const own = hits.filter((item) => !choice.value || item.tags.includes(choice.value));
      choice.nextElementSibling.textContent = count(own.length);
      if (choice.checked) this.matching = own;
    }
    this.total = this.matching.length;
    this.page = 0;
    this.show();
  }

  turn(step) {
    this.readAll();
    this.page += step;
    this.show();
    this.status.focus({ preventScroll: true });
    this.form.scrollIntoView();
  }

  show() {
    const start = this.page * this.size;
    const shown = this.matching.slice(start, start + this.size);
    shown.forEach((item) => this.complete(item));
    this.root.querySelector(".items").replaceChildren(...shown.map((item) => item.element));
    const range = `${count(start + 1)}–${count(start + shown.length)} of ${count(this.total)}`;
    this.status.textContent = shown.length ? range : "No item matches.";
    this.buttons[0].disabled = start === 0;
    this.buttons[1].disabled = start + this.size >= this.total;
    this.buttons[0].parentElement.hidden = this.total <= this.size;
    this.ranges.splice(0).forEach((old) => found.delete(old));
    if (this.pattern) all(this.root, `.items :is(${SEARCHED})`).forEach((one) => this.highlight(one));
  }

  complete(item) {
    if (item.isComplete) return;
    item.isComplete = true;
    for (const link of all(item.element, ".repeat")) {
      const copy = this.shared.get(targetOf(link)).element.cloneNode(true);
      copy.removeAttribute("id");
      link.replaceWith(copy);
    }
    markDifferences(all(item.element, ".answers .text").slice(-2));
  }

  // A match may span marked differences. Each child of the element holds one run of text.
  highlight(element) {
    const place = (offset) => {
      for (const child of element.childNodes) {
        if (offset <= child.textContent.length) return [child.firstChild ?? child, offset];
        offset -= child.textContent.length;
      }
    };
    for (const match of element.textContent.matchAll(this.pattern)) {
      const [[startContainer, startOffset], [endContainer, endOffset]] = [match.index, match.index + match[0].length].map(place);
      this.ranges.push(new StaticRange({ startContainer, startOffset, endContainer, endOffset }));
      found.add(this.ranges.at(-1));
      element.closest("details").open = true;
    }
  }

  // Shows the item that a link names, with the filters cleared if they hide it.
  reveal(id) {
    this.readAll();
    this.root.open = true;
    const item = this.items.find(({ element }) => element.id === id);
    if (item && !this.matching.includes(item)) {
      this.form.reset();
      this.filter();
    }
    if (item) this.page = Math.floor(this.matching.indexOf(item) / this.size);
    this.show();
    if (!item) this.status.textContent = "The item that the link names is not in this report.";
    this.items.forEach((one) => one.element.classList.toggle("linked", one === item));
    (item?.element ?? this.root).scrollIntoView();
    item?.element.setAttribute("tabindex", "-1");
    item?.element.focus({ preventScroll: true });
  }
}

const listings = new Map(all(document, ".listing").map((root) => [root.dataset.key, new Listing(root)]));

function followLink() {
  const id = location.hash.slice(1);
  if (id.includes("/")) listings.get(id.split("/")[0])?.reveal(id);
}
addEventListener("hashchange", followLink);
followLink();
