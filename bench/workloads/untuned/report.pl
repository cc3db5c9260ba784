# Writes log lines, parses them into nested hashes and arrays, and sorts a report out of those.
use strict;
use warnings;

my ($seed, $total) = (7, 0);
for my $day (1 .. 6) {
    my @lines = map {
        $seed = ($seed * 1103515245 + 12345) % 2147483648;
        sprintf 'user%d GET /shelf/%d/item/%d?q=%s %d', ($seed >> 8) % 5000, $seed % 37, $_, 'x' x ($seed % 60),
            $seed % 9000;
    } 1 .. 25000;
    my %visits;
    for (@lines) {
        my ($user, $path, $bytes) = /^(\w+) GET (\S+) (\d+)$/ or die "bad line: $_";
        push @{ $visits{$user} }, { parts => [ split m{[/?=]}, $path ], bytes => $bytes };
    }
    my @report = map {
        join ',', $_, map { "$_->{parts}[2]:$_->{bytes}" } sort { $a->{bytes} <=> $b->{bytes} } @{ $visits{$_} }
    } sort keys %visits;
    $total += length join "\n", @report;
}
print "perl $total\n";
