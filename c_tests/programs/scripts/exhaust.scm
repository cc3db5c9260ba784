;; Running out of memory is an exception, and the heap serves again afterwards.
(define hoard (make-vector 10000 #f))
(define (attempt thunk) (display (catch 'out-of-memory thunk (lambda _ (vector-fill! hoard #f) (gc) 'exhausted))) (newline))

(attempt (lambda () (make-vector 100000000 0)))
(attempt (lambda () (do ((i 0 (+ i 1))) ((= i 10000) 'never) (vector-set! hoard i (make-vector 5000 i)))))
(attempt (lambda () (length (iota 300000))))
