# As many fibers as the argument says share a fixed amount of work. All are alive at once, each a few frames deep with a
# string that only its stack holds, and they yield after every request. Little else lives, so collections are frequent
# and what each spends on the fibers' stacks shows. A larger heap would make them rarer, and hide that.

REQUESTS = 100_000

@[NoInline]
def serve(id : Int32) : Int64
  sum = 0_i64
  16.times { |row| sum += Array.new(100, id + row).last }
  Fiber.yield
  sum
end

@[NoInline]
def run_session(id : Int32, requests : Int32) : Int64
  name = id.to_s
  sum = 0_i64
  requests.times { sum += serve(id) }
  abort "a live string was damaged" unless name == id.to_s
  sum
end

fibers = ARGV[0].to_i
sums = Channel(Int64).new
fibers.times do |id|
  spawn { sums.send run_session(id, REQUESTS // fibers) }
end
puts Array.new(fibers) { sums.receive }.sum
