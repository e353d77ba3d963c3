// Fills a report's views from the scenes that it carries. It follows drawing.js and solid.js in one script.

for (const element of document.querySelectorAll("[data-scene]")) {
  const { grid, ...scene } = JSON.parse(element.dataset.scene);
  const design = { ...scene, density: decoded(scene.density), stress: scene.stress && decoded(scene.stress) };
  if (grid.shape.length === 3) {
    solidView(element, grid)(design);
    continue;
  }
  const canvas = element.appendChild(document.createElement("canvas"));
  new ResizeObserver(() => {
    const { height } = frame({ clientWidth: element.clientWidth, clientHeight: 420 }, grid);
    canvas.style.height = `${height + 2 * MARGIN}px`;
    if (design.stress) drawStress(canvas, grid, design);
    else drawDesign(canvas, grid, design.density, design.markers);
  }).observe(document.body);
}
