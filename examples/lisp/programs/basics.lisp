; Numbers, lists, closures and tail calls.
(print (+ 1 2) (/ 1 8) (* -1.5 4) (< 1 2) (= 1 2))
(print '(a (b c)) (cons 1 2) (list) car)

(define map (lambda (f items) (if items (cons (f (car items)) (map f (cdr items))))))
(define adder (lambda (n) (lambda (x) (+ x n))))
(print (map (adder 10) '(1 2 3)))

(define fib (lambda (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))))
(print 'fib (fib 20))

; Far more garbage than the heap could hold, within one form.
(define sum-to (lambda (n sum) (if (= n 0) sum (sum-to (- n 1) (+ sum n)))))
(print 'sum (sum-to 300000 0))
