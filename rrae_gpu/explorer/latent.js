// The map of a run's latent space.

import { BLUE, ORANGE, blank, dot, polygon } from "./drawing.js";

// Maps between latent codes and shares of the map's width and height.
export function latentAxes(codes) {
  const ranges = [0, 1].map((axis) => {
    const values = codes.map((code) => code[axis]), low = Math.min(...values), span = Math.max(...values) - low;
    return span ? [low - 0.08 * span, 1.16 * span] : [low - 0.5, 1];
  });
  const clamp = (share) => Math.min(1, Math.max(0, share));
  return {
    toShares: (code) => code.map((value, axis) => clamp((value - ranges[axis][0]) / ranges[axis][1])),
    toCode: (shares) => shares.map((share, axis) => ranges[axis][0] + clamp(share) * ranges[axis][1]),
  };
}

export function drawLatent(canvas, { codes, hull }, code) {
  const context = blank(canvas), axes = latentAxes(codes);
  const place = (point) => axes.toShares(point).map((share, axis) => (axis ? (1 - share) * canvas.clientHeight : share * canvas.clientWidth));
  polygon(context, hull.map(place));
  Object.assign(context, { fillStyle: "#e8f0fc", strokeStyle: "#b5cbee" });
  context.fill();
  context.stroke();
  for (const point of codes) dot(context, ...place(point), 1.7, BLUE);
  dot(context, ...place(code), 7, "#fff");
  dot(context, ...place(code), 5, ORANGE);
}
