// Fibers and closures, whose pointers lead into the middle of other blocks.

// Each fiber's stack and frames grow while a closure shares one of its variables.
class Walk {
  static down(depth, trail) {
    var here = "%(depth)"
    var extend = Fn.new { here = here + "'" }
    if (depth > 0) down(depth - 1, trail + [extend]) else trail.each {|fn| fn.call() }
    Fiber.yield(here)
  }
}
var walkers = (1..4).map {|i| Fiber.new { Walk.down(i * 6, []) } }.toList
while (walkers.any {|fiber| !fiber.isDone }) System.write(walkers.map {|fiber| fiber.isDone ? "" : fiber.call() }.join())
System.print()

// Closed variables, shared by two closures.
var counters = (0...20).map {|i|
  var seen = [i]
  return [Fn.new {|item| seen = seen + [item] }, Fn.new { seen.join("/") }]
}.toList
for (round in 0...3) for (pair in counters) pair[0].call("r%(round)")
System.print(counters[7][1].call())

// Fibers that are suspended with stacks of many heights.
var sleepers = []
for (depth in 0...24) {
  var sink
  sink = Fn.new {|n| n == 0 ? Fiber.yield() : "%(n % 10)" + sink.call(n - 1) }
  sleepers.add(Fiber.new { sink.call(depth) })
  sleepers[-1].call()
}
System.print(sleepers.map {|fiber| fiber.call(".") }.join())

// A chain of callers, and an error that passes up through it.
var nest
nest = Fn.new {|n| n == 0 ? Fiber.abort(["failed", (1..5).toList]) : Fiber.new { nest.call(n - 1) }.call() }
var failed = Fiber.new { nest.call(8) }
failed.try()
for (i in 0...20) "garbage %(i)"
System.print(failed.error)

var main = Fiber.current
var partner = Fiber.new {
  for (i in 0...5) main.transfer("turn %(i)")
}
for (i in 0...5) System.print(partner.transfer())

// The trace of an error that nothing catches needs each function's name and lines.
class Last {
  static words(n) { n == 0 ? n.noSuchMethod : words(n - 1) }
}
Last.words(3)
