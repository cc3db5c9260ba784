// Runs short pipelines of lazy sequences, and composes functions.
import "host" for Host

var compose = Fn.new {|f, g| Fn.new {|x| g.call(f.call(x)) } }
var saved = List.filled(20000, Fn.new {|x| x })
var total = 0
for (i in 0...(400000 * Host.scale).ceil) {
  var step = i % 5
  total = total + (1..3).map {|x| x + step }.where {|x| x != step * 2 }.reduce(0) {|sum, x| sum + x }
  total = total + saved[i % saved.count].call(1)
  saved[i % saved.count] = compose.call(Fn.new {|x| x + step }, Fn.new {|x| x * 2 })
}
System.print(total)
