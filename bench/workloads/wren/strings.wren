// Makes lines from words, splits them again, and counts the pairs of words in a map.
import "host" for Host

var syllables = "ka lo mi nu pe ra so ti vu we xa yo".split(" ")
var seed = 1
var pick = Fn.new { syllables[(seed = seed * 16807 % 2147483647) % syllables.count] }

var counts = {}
var recent = List.filled(5000, "")
for (i in 0...(60000 * Host.scale).ceil) {
  var line = pick.call()
  for (j in 0...7) line = line + " " + pick.call() + pick.call()
  recent[i % recent.count] = line
  var last = ""
  for (word in line.split(" ")) {
    var pair = last + "-" + word
    counts[pair] = (counts[pair] || 0) + 1
    last = word
  }
}
System.print([counts.count, counts["kalo-minu"], recent[17]])
