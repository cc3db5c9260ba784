# Eight threads render pages, and keep some in a cache. Pages are small, then large for a while, then small again.
require "json"
require "zlib"

def status_mib(field) = File.read("/proc/self/status")[/#{field}:\s*(\d+)/, 1].to_i / 1024.0
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

THREADS = 8
orders, answers = Array.new(THREADS) { Queue.new }, Queue.new
THREADS.times do |number|
  Thread.new do
    dice, cache = Random.new(number), {}
    while (scale = orders[number].pop)
      answers << 12.times.sum do
        rows = Array.new(1 + dice.rand(30)) do |id|
          { "id" => id, "text" => "lorem " * (4 + dice.rand(scale)), "tags" => [id] * 6 }
        end
        page = rows.map { |row| "<li id=#{row["id"]}>#{row["text"]}</li>" }.join
        body = JSON.generate(rows)
        old_page, crc, = cache[slot = dice.rand(300)]
        raise "damaged page" if old_page && Zlib.crc32(old_page) != crc
        cache[slot] = [page, Zlib.crc32(page), rows.first(3)]
        body.size
      end
      Thread.pass
    end
  end.abort_on_exception = true
end
sum, late, due = 0, 0, now
samples = Array.new(100) do |step|
  orders.each { |queue| queue << ((30...55).cover?(step) ? 300 : 60) }
  THREADS.times { sum += answers.pop }
  mib, time = status_mib("VmRSS"), now
  due, late = [due + 0.1, time].max, late + [0, time - due - 0.1].max
  sleep(due - time)
  mib
end
GC.start
sleep(ENV.fetch("FOOTPRINT_IDLE", 13).to_i)
{ peak_rss_mib: status_mib("VmHWM"), mean_rss_mib: samples.sum / samples.size, idle_rss_mib: status_mib("VmRSS"),
  late_s: late }.each { |name, figure| $stderr.puts format("%s=%.2f", name, figure) }
puts "requests.rb #{sum}"
