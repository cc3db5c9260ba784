// Replaces records, made of small maps and lists, at random places in a table.
import "host" for Host

var table = List.filled(30000, null)
var seed = 1
var total = 0
for (i in 0...(500000 * Host.scale).ceil) {
  seed = seed * 16807 % 2147483647
  var old = table[seed % table.count]
  if (old) total = total + old["tags"].count + old["path"][1][0]
  table[seed % table.count] = {"id": i, "tags": [i, seed, "new"], "path": [[0, 0], [i % 7, 1]]}
}
System.print(total)
