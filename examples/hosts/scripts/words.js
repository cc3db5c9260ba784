// Counts the words of a generated text, and prints the commonest.
var text = [], counts = {}, seed = 1;
for (var i = 0; i < 5000; i++) {
  seed = (seed * 16807) % 2147483647;
  text.push("w" + new Array(2 + (seed % 3)).join(((seed % 47) * (seed % 43)).toString(16)));
}
text.join(" ").split(/ +/).forEach(function (word) { counts[word] = (counts[word] || 0) + 1; });

var ranking = JSON.parse(JSON.stringify(Object.keys(counts).map(function (word) {
  return {word: word, count: counts[word]};
})));
ranking.sort(function (a, b) { return b.count - a.count || (a.word < b.word ? -1 : 1); });
print(ranking.length + " different words");
for (var place = 0; place < 5; place++) print(place + 1, ranking[place].word, ranking[place].count);
