// The policy table. Only one page of rows is ever in the document, and names are set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PAGE_ROWS = 15;
const view = { table: null, codes: null, matches: [], first: 0 };

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function tableRow(tag, cells) {
  const row = document.createElement("tr");
  row.append(...cells.map((cell) => element(tag, cell)));
  return row;
}

// For each step and state, the position of its action among table.choices.
async function unpack(table) {
  const packed = Uint8Array.from(atob(table.codes), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  return table.bytes === 1 ? new Uint8Array(buffer) : new Uint32Array(buffer);
}

function listedRows() {
  return data.columns[view.table.columns[0]].length;
}

// For each column, a function from a row's number to its text.
function cellReaders() {
  const { table, codes } = view;
  const step = Math.min(Math.max(Math.floor(byId("step").value) || 0, 0), table.steps - 1);
  const offset = step * listedRows();
  return table.columns.map((column) =>
    column === null ? (row) => table.choices[codes[offset + row]] : (row) => data.columns[column][row],
  );
}

// A number matches only whole, so that "stock 1" does not find "stock 12".
function pattern(term) {
  const plain = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp((/^\d/.test(term) ? "(?<![\\d.])" : "") + plain + (/\d$/.test(term) ? "(?!\\d)" : ""), "i");
}

function search() {
  if (!view.table) return;
  // Computed values are not searched: their digits would hide the state that was asked for.
  const readers = cellReaders().slice(0, view.table.choices ? 2 : undefined);
  const query = byId("search").value.trim();
  // A name may hold commas itself, so the whole query is tried before its terms.
  for (const terms of [[query], query.split(",")]) {
    const patterns = terms.map((term) => pattern(term.trim()));
    view.matches = [];
    for (let row = 0, rows = listedRows(); row < rows; row++) {
      if (patterns.every((each) => readers.some((read) => each.test(read(row))))) view.matches.push(row);
    }
    if (view.matches.length || !query.includes(",")) break;
  }
  turnTo(view.first < view.matches.length ? view.first : 0);
}

function turnTo(first) {
  const { table, matches } = view;
  const readers = cellReaders();
  const shown = matches.slice(first, first + PAGE_ROWS);
  const figure = (count) => count.toLocaleString("en");
  view.first = first;
  byId("policy").tBodies[0].replaceChildren(...shown.map((row) => tableRow("td", readers.map((read) => read(row)))));
  byId("count").textContent = [
    shown.length ? `Rows ${figure(first + 1)} to ${figure(first + shown.length)} of ${figure(matches.length)}.` : "No row matches.",
    listedRows() < table.rows ? `This page holds the first ${figure(listedRows())} of ${figure(table.rows)} rows.` : "",
    table.steps < table.horizon ? `This page holds the first ${figure(table.steps)} of ${figure(table.horizon)} steps.` : "",
  ].join(" ");
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= matches.length;
}

let wanted;
async function showPolicy(position) {
  if (!byId("policy")) return;
  const table = (wanted = data.tables[position] ?? null);
  const codes = table?.codes ? await unpack(table) : null;
  if (table !== wanted) return; // Another point was chosen meanwhile.
  Object.assign(view, { table, codes });
  byId("policy").hidden = !table;
  byId("when").hidden = !table?.horizon;
  byId("policy-title").textContent = table ? table.title : "This point's policy is not on the page.";
  if (!table) {
    byId("count").textContent = "";
    byId("previous").disabled = byId("next").disabled = true;
    return;
  }
  byId("step").max = table.steps - 1;
  byId("policy").tHead.replaceChildren(tableRow("th", table.header));
  search();
}

if (byId("policy")) {
  byId("search").addEventListener("input", () => {
    view.first = 0;
    search();
  });
  byId("step").addEventListener("input", search);
  byId("previous").addEventListener("click", () => turnTo(view.first - PAGE_ROWS));
  byId("next").addEventListener("click", () => turnTo(view.first + PAGE_ROWS));
  if (!byId("chart")) showPolicy(0);
}
