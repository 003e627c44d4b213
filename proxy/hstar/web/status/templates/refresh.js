// Keeps the page fresh by changing only what differs, so that focus, selection and open folds all stay.
const REFRESH_MS = 10000;
const stale = document.getElementById("stale");
let asked = 0;

function localise(page) {
  for (const time of page.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const [, month, day] = at.toDateString().split(" ");
    time.textContent = `${day} ${month} ${at.toTimeString().slice(0, 8)}`;
    time.title = at.toString();
  }
  for (const zone of page.querySelectorAll("input[name=zone]")) {
    zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const isInUse = (node) => node.isConnected && (node.contains(document.activeElement) || isSelected(node));
const kindOf = (node) => node.getAttribute?.("id") ?? `${node.nodeName} ${node.classList?.[0]}`;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(kindOf(node))?.shift();
    return match ? patch(match, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    // A node that is moved loses the focus, so those before it move instead.
    if (node.parentNode === old && isInUse(node)) while (next !== node) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
  return old;
}

function warn(text) {
  stale.textContent = `${text} What this page shows is out of date.`;
  stale.hidden = false;
}

// `held` is a control that is to stay where it is on the screen.
async function load(url, request = {}, held = null) {
  const turn = ++asked;
  let response, fresh;
  try {
    const signal = AbortSignal.timeout(REFRESH_MS);
    response = await fetch(url, { headers: { accept: "text/html" }, signal, ...request });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return warn("hstar has stopped answering.");
  }
  if (response.status === 401) {
    document.querySelector("main").replaceChildren();
    return location.reload();
  }
  const notice = fresh.getElementById("notice")?.textContent;
  if (!response.ok) return held && notice ? alert(notice) : warn(notice ?? `hstar answers ${response.status}.`);
  if (turn !== asked && !held) return;
  const top = held?.getBoundingClientRect().top;
  stale.hidden = true;
  localise(fresh);
  for (const part of ["header", "#faults", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
  if (held?.isConnected) scrollBy(0, held.getBoundingClientRect().top - top);
}

const refresh = () => document.hidden || load(location.origin + location.pathname + location.search);

localise(document);
setInterval(refresh, REFRESH_MS);
document.addEventListener("visibilitychange", refresh);
addEventListener("pageshow", (event) => event.persisted && refresh());
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }, form);
});
