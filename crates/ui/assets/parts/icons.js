// Line drawings on a grid of 24.

import { h } from "../core/dom.js";

const ring = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";

const PATHS = {
  logo: "M3.5 10h17l-2.2 11H5.7zM7.5 10V8a4.5 4.5 0 0 1 9 0v2M9 15.5h6",
  overview: "M3 12h4l3-7 4 14 3-7h4",
  jobs: "M4 8h16v11H4zM9 8V5h6v3M4 13h16",
  allocations: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  volumes: "M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6M5 12c0 4 14 4 14 0",
  nodes: "M4 5h16v11H4zM9 20h6M12 16v4",
  plugins: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  services: `${ring}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  variables: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  servers: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  check: "M5 12.5 10 17.5 19 7",
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.01",
  clock: `${ring}M12 7.5V12l3 2`,
  arrow: "M5 12h14M13 6l6 6-6 6",
  folder: "M3 6h7l2 2h9v11H3z",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  outside: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4.5 21c0-8 15-8 15 0",
  system: `${ring}M12 3v18M12 8l6.5-2M12 13l8.5-2.5M12 18l8-2.5`,
  light:
    "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M19 19l-1.5-1.5M5 19l1.5-1.5M19 5l-1.5 1.5",
  dark: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
};

/** @param {keyof typeof PATHS} name @returns {import("../core/dom.js").Described} */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
}
