// Loads many records, keeps one in sixteen, and goes on working. It never asks for a collection.
import "host" for Host

class Record {
  construct new(id) {
    _name = "record " + String.fromByte(65 + id % 26) * (id % 3)
    _values = [id, id + 1]
  }
  weight { _name.count + _values[1] }
}

var count = (600000 * Host.scale).ceil
var records = (0...count).map {|id| Record.new(id) }.toList
Host.resident("full_mib")
records = (0...count / 16).map {|i| records[i * 16] }.toList
var total = 0
for (id in 0...count * 3) total = total + Record.new(id).weight
Host.resident("later_mib")
System.print(records.reduce(total) {|sum, record| sum + record.weight })
