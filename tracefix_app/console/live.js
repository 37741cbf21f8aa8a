// Keeps the parts marked data-live current. One that has not changed keeps its focus and typing.
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const shown = new Map(parts(document).map((part) => [part.id, part.outerHTML]));

async function refresh() {
  const answer = await fetch(location.href);
  if (answer.redirected) return location.replace(answer.url);
  if (!answer.ok) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  document.body.dataset.every = page.body.dataset.every;
  for (const part of parts(page)) {
    const old = document.getElementById(part.id);
    if (!old || shown.get(part.id) === part.outerHTML) continue;
    shown.set(part.id, part.outerHTML);
    for (const open of old.querySelectorAll("details[open][id]")) {
      page.getElementById(open.id)?.setAttribute("open", "");
    }
    old.replaceChildren(...part.childNodes);
  }
}

(async () => {
  while (Number(document.body.dataset.every)) {
    await new Promise((wake) => setTimeout(wake, 1000 * document.body.dataset.every));
    if (!document.hidden) await refresh().catch(() => {}); // a bridge that restarts comes back
  }
})();
