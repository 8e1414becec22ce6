const form = document.getElementById("filters");
const rows = [...document.querySelectorAll("tbody tr")].map((element) => ({
  element,
  text: element.querySelector("summary").textContent.toLowerCase(),
}));

function applyFilters() {
  const chosen = new FormData(form);
  const statuses = chosen.getAll("status");
  const text = chosen.get("text").toLowerCase();
  const lists = (words, name) => !chosen.get(name) || words.split(" ").includes(chosen.get(name));
  let shown = 0;
  for (const row of rows) {
    const { status, backends, tags, changes } = row.element.dataset;
    const kept =
      statuses.includes(status) &&
      row.text.includes(text) &&
      lists(backends, "backend") &&
      lists(tags, "tag") &&
      (!chosen.has("changed") || changes !== "0");
    row.element.hidden = !kept;
    shown += kept;
  }
  document.getElementById("shown").textContent = `${shown} of ${rows.length} shown`;
}

form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());
applyFilters();
