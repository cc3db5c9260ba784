// What the host holds: foreign objects, which must stay in place and be closed once, and a handle.
import "host" for Host, Resource

var kept = []
for (i in 0...300) {
  var resource = Resource.new(i)
  if (i % 50 == 0) kept.add(resource)
  if (i % 100 == 0) System.gc()
}
System.print(kept.map {|resource| resource.number }.toList)

{
  var log = []
  Host.afterwards {|round|
    log.add("%(round):%(Resource.new(round * 2).number)")
    if (round == 20) System.print(log.join(" "))
    return round < 20
  }
}
