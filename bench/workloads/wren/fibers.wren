// Schedules short tasks in turn. Each is a fiber that yields a few messages.
import "host" for Host

var task = Fn.new {|id|
  return Fiber.new {
    for (step in 0...3) Fiber.yield([id, step])
  }
}
var tasks = (0...10000).map(task).toList
var total = 0
for (turn in 0...(2500000 * Host.scale).ceil) {
  var message = tasks[turn % tasks.count].call()
  if (message) total = total + message[1] else tasks[turn % tasks.count] = task.call(turn)
}
System.print(total)
