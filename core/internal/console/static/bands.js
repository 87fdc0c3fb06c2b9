// Cuts the graph of flows into bands, and gives each node a column and a row.
//
// A band is the stores and processors that feed one another. Entries, endpoints and fail stores are
// repeated in each band that they touch: one that fifty flows share would otherwise knot them together.

/**
 * @typedef {{kind: string, name: string, id: string, column: number, row?: number}} Station
 * @typedef {{from: Station, to: Station, failure: boolean}} Way
 * @typedef {{id: string, nodes: Station[], edges: Way[], rows: number}} Band
 */

const COLUMNS = { store: 1, processor: 2, endpoint: 3 };

/** @param {{kind: string, name: string}} node @returns {Station} */
const station = ({ kind, name }) => ({ kind, name, id: `${kind} ${name}`, column: COLUMNS[kind] ?? 0 });

/** @param {Station} node @returns {boolean} */
const inner = node => node.column === 1 || node.column === 2;

/** @param {{nodes: any[], edges: any[]}} flows @returns {Band[]} */
export function bands(flows) {
  const edges = flows.edges.map(e => ({ from: station(e.from), to: station(e.to), failure: e.failure }));
  const parents = new Map();
  const root = id => {
    while (parents.has(id)) id = parents.get(id);
    return id;
  };
  for (const { from, to, failure } of edges) {
    if (!failure && inner(from) && inner(to) && root(from.id) !== root(to.id)) parents.set(root(to.id), root(from.id));
  }
  // An entry's other ways are drawn beside the first store that it feeds.
  const homes = new Map(edges.filter(e => !e.failure && inner(e.to)).reverse().map(e => [e.from.id, root(e.to.id)]));
  const bandOf = ({ from, to, failure }) => {
    if (inner(from)) return root(from.id);
    return inner(to) && !failure ? root(to.id) : homes.get(from.id) ?? from.id;
  };
  const joined = new Set(edges.flatMap(e => [e.from.id, e.to.id]));
  const alone = flows.nodes.map(station).filter(node => !joined.has(node.id));
  return [
    ...[...Map.groupBy(edges, bandOf)].map(([id, own]) => place(id, own)),
    ...alone.map(node => ({ id: node.id, nodes: [{ ...node, row: 0 }], edges: [], rows: 1 })),
  ];
}

/** Puts each node as level with what feeds it as there is room. @param {string} id @param {Way[]} ways @returns {Band} */
function place(id, ways) {
  const sorted = ways.toSorted((a, b) => a.failure - b.failure || a.from.column - b.from.column);
  const nodes = new Map(sorted.flatMap(e => [e.from, e.to]).map(node => [node.id, node]));
  const edges = sorted.map(e => ({ ...e, from: nodes.get(e.from.id), to: nodes.get(e.to.id) }));
  const feeds = Map.groupBy(edges, e => e.to);
  let rows = 0;
  for (let column = 0; column < 4; column++) {
    let free = 0;
    const level = node => Math.min(...(feeds.get(node) ?? []).filter(e => e.from.column < column && !e.failure).map(e => e.from.row), 1e9);
    for (const node of [...nodes.values()].filter(n => n.column === column).sort((a, b) => level(a) - level(b))) {
      node.row = level(node) === 1e9 ? free : Math.max(free, level(node));
      free = node.row + 1;
    }
    rows = Math.max(rows, free);
  }
  return { id, nodes: [...nodes.values()], edges, rows };
}
