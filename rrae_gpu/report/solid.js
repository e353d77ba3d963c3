// A solid to orbit and cut, coloured by stress. Plotly draws it, and must be loaded.

const STEPS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]];

// A surface net: one vertex in each cell of element centres that the surface crosses, and a quad round each crossed edge.
function surfaceNet(grid, density, stress, kept) {
  const [layers, rows, columns] = grid.shape, counts = [columns + 2, rows + 2, layers + 2], size = grid.size[0] / columns;
  const strides = [1, counts[0], counts[0] * counts[1]], levels = new Float32Array(strides[2] * counts[2]).fill(-0.5);
  const values = new Float32Array(levels.length), numbers = new Int32Array(levels.length);
  const densest = density.reduce((most, value) => Math.max(most, value), 1e-9);
  for (let z = 0; z < kept[2]; z++) for (let y = 0; y < kept[1]; y++) for (let x = 0; x < kept[0]; x++) {
    const from = (z * rows + rows - 1 - y) * columns + x, to = x + 1 + (y + 1) * strides[1] + (z + 1) * strides[2];
    levels[to] = density[from] / densest - 0.5;
    values[to] = stress?.[from] ?? 0;
  }
  const offsets = STEPS.map(([x, y, z]) => x + y * strides[1] + z * strides[2]), net = { x: [], y: [], z: [], i: [], j: [], k: [], intensity: [] };
  for (let at = 0; at < levels.length - offsets[7]; at++) {
    let inside = 0;
    for (let corner = 0; corner < 8; corner++) inside += levels[at + offsets[corner]] > 0;
    if (inside === 0 || inside === 8) continue;
    const cell = strides.map((stride, axis) => Math.floor(at / stride) % counts[axis]), crossings = [];
    STEPS.forEach((corner, number) => strides.forEach((stride, axis) => {
      const here = levels[at + offsets[number]], there = levels[at + offsets[number] + stride];
      if (!corner[axis] && here > 0 !== there > 0) crossings.push(corner.with(axis, here / (here - there)));
    }));
    numbers[at] = net.x.length;
    [net.x, net.y, net.z].forEach((list, axis) => {
      const within = crossings.reduce((sum, point) => sum + point[axis], 0) / crossings.length;
      list.push(grid.origin[axis] + size * (cell[axis] + within - 0.5));
    });
    net.intensity.push(Math.max(...offsets.map((offset) => (levels[at + offset] > 0 ? values[at + offset] : 0))));
    strides.forEach((stride, axis) => {
      if (levels[at] > 0 === levels[at + stride] > 0) return;
      const u = strides[(axis + 1) % 3], v = strides[(axis + 2) % 3], quad = [at, at - u, at - u - v, at - v].map((own) => numbers[own]);
      const [a, b, c, d] = levels[at] > 0 ? quad : quad.reverse();
      net.i.push(a, a);
      net.j.push(b, c);
      net.k.push(c, d);
    });
  }
  return net;
}

const asPlainText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;"); // Plotly reads markup in labels
const columnsOf = (points) => Object.fromEntries(["x", "y", "z"].map((name, axis) => [name, points.map((point) => point[axis])]));

function markerTraces(grid, marker) {
  const colour = marker.fix ? "#1f5fbf" : "#c81e1e", common = { type: "scatter3d", hoverinfo: "text", hovertext: asPlainText(marker.label) };
  const dots = { ...common, ...columnsOf(marker.points), mode: "markers", marker: { color: colour, size: 2.5 } };
  if (marker.fix) return [dots];
  const length = 0.16 * Math.max(...grid.size), tip = marker.centre.map((value, axis) => value + length * marker.direction[axis]);
  const [u, v, w] = marker.direction.map((value) => [value]), colorscale = [[0, colour], [1, colour]];
  const head = { type: "cone", ...columnsOf([tip]), u, v, w, anchor: "tip", sizemode: "raw", sizeref: length / 3, colorscale, showscale: false, hoverinfo: "skip" };
  return [dots, head, { ...common, ...columnsOf([marker.centre, tip]), mode: "lines", line: { color: colour, width: 5 } }];
}

function layoutOf(grid) {
  const longest = Math.max(...grid.size), room = 0.17 * longest, unit = grid.units.length ? ` (${asPlainText(grid.units.length)})` : "";
  const scene = { camera: { up: { x: 0, y: 1, z: 0 }, eye: { x: 0.95, y: 0.8, z: 1.6 } }, dragmode: "orbit", aspectmode: "manual", aspectratio: {} };
  ["x", "y", "z"].forEach((name, axis) => {
    const range = [grid.origin[axis] - room, grid.origin[axis] + grid.size[axis] + room];
    scene[`${name}axis`] = { range, title: { text: name + unit }, showspikes: false, nticks: 5 };
    scene.aspectratio[name] = (range[1] - range[0]) / longest;
  });
  return { scene, margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false, uirevision: "kept", font: { size: 11 } };
}

// Fills `element` with the view and its controls. Returns the function that shows a design in it.
export function solidView(element, grid) {
  element.innerHTML = `<div class="orbit" role="img" aria-label="The solid. Drag to orbit."></div>
    <label class="cut">Cut along <select><option>x<option>y<option selected>z</select>
    <input type="range" min="0.02" max="1" step="0.02" value="1" aria-label="Where to cut"></label>`;
  const [plot, axis, share] = [".orbit", "select", "input"].map((selector) => element.querySelector(selector)), layout = layoutOf(grid);
  let shown;
  function draw() {
    const { density, stress, top, markers } = shown;
    const kept = grid.shape.toReversed().map((count, own) => (own === axis.selectedIndex ? Math.ceil(count * share.valueAsNumber) : count));
    const { intensity, ...net } = surfaceNet(grid, density, stress, kept), unit = asPlainText(grid.units.stress ?? "");
    const body = { type: "mesh3d", ...net, color: "#b9c5d6", lighting: { ambient: 0.6, diffuse: 0.6, specular: 0.1 }, hoverinfo: "x+y+z" };
    if (stress) {
      const colorscale = grid.colours.map((colour, at) => [at / (grid.colours.length - 1), `rgb(${colour})`]);
      const colorbar = { thickness: 10, len: 0.8, title: { text: unit }, ticksuffix: " or more", showticksuffix: "last", tickvals: [0, top / 2, top], tickformat: ".3~g" };
      Object.assign(body, { intensity, cmin: 0, cmax: top, colorscale, colorbar, hovertemplate: "%{intensity:.3g} at %{x:.3g}, %{y:.3g}, %{z:.3g}<extra></extra>" });
    }
    return Plotly.react(plot, [body, ...markers.flatMap((marker) => markerTraces(grid, marker))], layout, { displayModeBar: false });
  }
  new ResizeObserver(() => plot.data && plot.offsetParent && Plotly.Plots.resize(plot)).observe(plot);
  axis.oninput = share.oninput = draw;
  return (design) => {
    shown = design;
    return draw();
  };
}
