// Builds and drops binary trees of instances, beside one that stays.
import "host" for Host

class Tree {
  construct new(depth) {
    if (depth == 0) return
    _left = Tree.new(depth - 1)
    _right = Tree.new(depth - 1)
  }
  size { _left ? _left.size + _right.size + 1 : 1 }
}

var lasting = Tree.new(17)
var total = 0
for (depth in [4, 8, 12, 16]) {
  for (i in 0...(2.pow(19 - depth) * Host.scale).ceil) total = total + Tree.new(depth).size
}
System.print([total, lasting.size])
