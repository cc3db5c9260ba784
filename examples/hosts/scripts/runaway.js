// Swallows every error, so that only dropping the instance ends it.
var hoard = [], text = new Array(200).join("0123456789");
for (;;) {
  try {
    hoard.push(hoard.length + text);
  } catch (error) {}
}
