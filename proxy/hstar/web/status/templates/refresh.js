// Keeps the page fresh without reloading it, and leaves it alone while the reader is using it.
const REFRESH_MS = 10000;
const stale = document.getElementById("stale");

function inUse() {
  const typing = [...document.querySelectorAll("input[type=search]")].some(
    (box) => box === document.activeElement || box.value !== box.defaultValue,
  );
  return typing || !getSelection().isCollapsed || document.querySelector("details[open]");
}

async function refresh() {
  try {
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(REFRESH_MS),
    });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    stale.hidden = true;
    if (inUse()) return;
    const { scrollX, scrollY } = window;
    document.body.firstElementChild.replaceWith(fresh.body.firstElementChild);
    document.querySelector("main").replaceWith(fresh.querySelector("main"));
    scrollTo(scrollX, scrollY);
  } catch {
    stale.hidden = false;
  }
}

setInterval(() => document.hidden || refresh(), REFRESH_MS);
