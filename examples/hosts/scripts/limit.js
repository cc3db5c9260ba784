// Meets the limit with small, middling and large blocks, catches the error each time, and carries on.
var collect = typeof Duktape === "object" ? Duktape.gc : gc;

function fill(text) {
  for (var lists = [], i = 0; ; i++) lists[i >> 6] = {next: lists[i >> 6], text: i + text};
}

[3, 10, 18].forEach(function (doublings) {
  for (var text = "x"; doublings > 0; doublings--) text += text;
  try {
    fill(text);
  } catch (error) {
    collect();
    print(text.length, "caught", error);
  }
});
print("still running");
