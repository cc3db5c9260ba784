; The symbol table is weak: a symbol goes when nothing refers to it.
(define names (lambda (n items) (if (= n 0) items (names (- n 1) (cons (symbol 'name n) items)))))
(define kept ())
(define before ())
(define report (lambda () (print (- (symbol-count) before) 'more)))
(define before (symbol-count))

; These die with their road.
(begin (names 1000 ()) ())
(report)

; These leave it, since a global holds them.
(define kept (names 3 ()))
(report)
(print kept (eq? (car kept) 'name1))
