// The menus. Python says what they offer, and which of them do not apply.

import { byId, element } from "./drawing.js";
import { drawPreview } from "./plane.js";

export function showControls({ settings, menus, fixed, previews, points }) {
  for (const select of document.querySelectorAll("select")) {
    const chosen = fixed[select.name] ?? settings[select.name];
    const offered = new Map(menus[select.name]);
    if (!offered.has(chosen)) offered.set(chosen, chosen); // a URL may hold any number
    if (String([...offered.keys()]) !== String([...select.options].map(({ value }) => value))) {
      select.replaceChildren(...[...offered].map(([text, label]) => new Option(label, text)));
    }
    select.value = chosen;
    select.disabled = select.name in fixed;
  }
  if (!byId("tasks").children.length) {
    for (const [value, label] of menus.task) {
      const radio = element("input", { type: "radio", name: "task", value });
      byId("tasks").append(element("label", {}, radio, element("canvas"), label));
    }
  }
  for (const radio of document.getElementsByName("task")) {
    radio.checked = radio.value === settings.task;
    drawPreview(radio.nextElementSibling, previews[radio.value]);
  }
  if (!points.length && byId("pick").checked) byId("add-1").checked = true;
  byId("undo").disabled = byId("clear").disabled = !settings.points;
}
