// Classes, collections, strings and modules, used while garbage is made around them.
import "meta" for Meta
import "random" for Random
import "shapes" for Shape, Box

var random = Random.new(7)

#!unit = "cm"
#!limits(least = 1, most = 9)
class Cube is Box {
  construct new(name, side) { super(name, side, side) }
  #!derived
  volume { area * area.sqrt }
  toString { super.toString + " and volume %(volume)" }
}

var shapes = (1..40).map {|i| i % 3 == 0 ? Cube.new("cube %(i)", i) : Box.new("box %(i)", i, random.int(1, 9)) }.toList
shapes.sort {|a, b| a.area < b.area }
System.print(shapes.take(6).join("\n"))
System.print([Cube.supertype.supertype, Cube.type, Cube.name, Shape.made, shapes[-1] is Shape])
System.print(Cube.attributes.self["limits"]["most"])
System.print(Cube.attributes.methods.keys.toList)

// A map with every kind of key grows and shrinks.
var table = {Cube: "a class", (1..3): "a range", null: "nothing", true: ["yes"]}
for (i in 0...150) table["key %(i)"] = [i, {"square": (i * i).toString}]
for (i in 0...150) if (i % 10 != 0) table.remove("key %(i)")
System.print([table.count, table[Cube], table[1..3], table[null], table[true], table["key 120"]])

var queue = []
for (i in 0...100) queue.insert(0, String.fromCodePoint(0x3b1 + i % 24) * (i % 4 + 1))
while (queue.count > 5) queue.removeAt(random.int(queue.count))
System.print(queue.join("-").replace("-", " - ").split(" ").where {|word| word != "-" }.toList)

// Classes that are made at run time, and die.
var maker = Fn.new {|base|
  class Local is base {
    construct new() { super("local", 2, 3) }
  }
  return Local
}
for (i in 0...10) maker.call(Box)
System.print(maker.call(Box).new())

for (i in 1..5) Meta.eval("System.write(shapes[%(i)].name + \", \")")
System.print(Meta.compileExpression("table[\"key 30\"][1]").call())
System.print(Meta.getModuleVariables("shapes")[-2..-1])
System.gc()
System.print(Fiber.new { shapes[0].missing(1) }.try())
