// A module for objects.wren.
class Shape {
  construct new(name) {
    _name = name
    __made = (__made || 0) + 1
  }
  static made { __made }
  name { _name }
  toString { "%(_name) of area %(area)" }
}

class Box is Shape {
  construct new(name, width, height) {
    super(name)
    _sides = [width, height]
  }
  area { _sides.reduce {|product, side| product * side } }
}

System.print((1..3).map {|i| "loading %(i)" }.join(", "))
