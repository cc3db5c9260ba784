// Clicks and types in the HTML report, and leaves what it saw at the end of the page.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const frame = (name) => all(".frame").find((box) => box.textContent === name);
  const percent = (name) => Math.round((100 * frame(name).offsetWidth) / frame("all").offsetWidth);
  const click = (selector) => document.querySelector(selector).click();
  const type = (value) => Object.assign(all("#search")[0], { value }).dispatchEvent(new Event("input"));
  const [BYTES, BLOCKS] = ["td:nth-child(2)", "td:nth-child(3)"];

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
  document.body.append(Object.assign(document.createElement("output"), { id: "seen", value: JSON.stringify(seen) }));
}
