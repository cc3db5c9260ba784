// Clicks and types in the HTML page, and leaves what it saw at the end of it.
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const frame = (name) => all(".frame").find((box) => box.textContent === name);
const percent = (name) => Math.round((100 * frame(name).offsetWidth) / frame("all").offsetWidth);
const click = (selector) => document.querySelector(selector).click();
const type = (value) => Object.assign(all("#search")[0], { value }).dispatchEvent(new Event("input"));
const [BYTES, BLOCKS] = ["td:nth-child(2)", "td:nth-child(3)"];
const tell = (seen) =>
  document.body.append(Object.assign(document.createElement("output"), { id: "seen", value: JSON.stringify(seen) }));

function useReport() {
  const seen = { title: document.title, totals: texts("#totals strong"), bytes: texts(BYTES) };
  seen.percent = percent("parse_headers()");
  click("[data-key=blocks] button");
  seen["by blocks"] = texts(BLOCKS);
  click("[data-key=blocks] button");
  seen.reversed = texts(BLOCKS);
  click("[data-key=bytes] button");

  frame("parse_headers()").click();
  seen.zoomed = percent("parse_headers()");
  frame("all").click();
  seen["zoomed out"] = percent("parse_headers()");

  type("COPY_head");
  seen.searched = texts(BYTES);
  seen.highlighted = texts(".frame.match");
  type("");

  click("[data-view=live]");
  seen.live = texts(BYTES);
  seen["hostile frames"] = texts(".frame").filter((text) => text.startsWith("<")).length;
  seen.images = document.images.length;
  seen["has chart"] = all("#history")[0].offsetHeight > 0;
  tell(seen);
}

function useProfile() {
  const seen = { "profile totals": texts("#totals strong"), views: {}, "profile images": document.images.length };
  for (const view of ["peak", "live", "allocated"]) {
    click(`[data-view=${view}]`);
    seen.views[view] = [texts(BYTES), frame("export_orders") ? percent("export_orders") : 0];
  }
  const [area, marker] = ["#chart .area.live", "#chart circle"].map((it) => all(it)[0].getBoundingClientRect());
  seen["peak label"] = texts("#chart .named")[0].split(" live")[0];
  seen["times"] = texts("#chart .time");
  seen["peak place"] = Math.round((100 * (marker.left + marker.width / 2 - area.left)) / area.width);
  seen["peak is on top of the area"] = Math.abs(marker.top + marker.height / 2 - area.top) < 1;
  all("#chart svg")[0].dispatchEvent(new MouseEvent("mousemove", { clientX: area.right + 2 }));
  seen["pointed at"] = texts("#moment")[0].split(" live")[0];
  tell(seen);
}
