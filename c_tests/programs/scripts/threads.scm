;; Threads that share and hand over data, sleep, start and end, while all of them allocate.
(use-modules (srfi srfi-1) (ice-9 threads) (ice-9 q) (ice-9 atomic) (ice-9 futures))

(define (show name value) (simple-format #t "~a ~a\n" name value))
(define (in-threads count work) (map join-thread (map (lambda (k) (begin-thread (work k))) (iota count))))
(define (message n) (list n (number->string (* n n)) (make-vector (modulo n 30) (/ n 7)) (expt 3 (modulo n 90))))

;; Guile 3.0.8's lock-mutex can miss its wake-up if it runs the after-gc hook while it waits. That hook is queued for one
;; thread at a time, so this thread takes it and never runs it.
(define has-hook (make-atomic-box #f))
(begin-thread (call-with-blocked-asyncs (lambda () (gc) (atomic-box-set! has-hook #t) (while #t (sleep 1000)))))
(while (not (atomic-box-ref has-hook)) (usleep 1000))

;; Each message is checked by another thread than the one that made it.
(define queue (make-q))
(define lock (make-mutex))
(define filled (make-condition-variable))
(define (send! value) (with-mutex lock (enq! queue value) (signal-condition-variable filled)))
(define (receive!)
  (with-mutex lock
    (while (q-empty? queue) (wait-condition-variable filled lock))
    (deq! queue)))
(show "handed over"
      (in-threads 6 (lambda (k)
                      (if (even? k)
                          (count (lambda (n) (send! (message (+ n k))) #t) (iota 1500))
                          (count (lambda (n) (let ((got (receive!))) (equal? got (message (car got))))) (iota 1500))))))

;; Symbols and weak tables rest on disappearing links and on the allocation lock.
(define table (make-weak-value-hash-table))
(show "interned"
      (in-threads 4 (lambda (k)
                      (count (lambda (n)
                               (let* ((name (string-append "symbol-" (number->string (modulo n 400))))
                                      (symbol (string->symbol name))
                                      (value (message n)))
                                 (hash-set! table (cons k n) value)
                                 (and (eq? symbol (string->symbol (string-copy name)))
                                      (eq? value (hash-ref table (cons k n))))))
                             (iota 1500)))))

;; Only a thread's virtual machine stack, or a continuation, holds these lists. These threads run one at a time: on
;; Boehm too, Guile 3.0.8's mark procedure can loop for ever if one is stopped here by another's collection.
(define (deep n) (if (= n 0) 0 (let ((mine (iota 5 n))) (+ (deep (- n 1)) (last mine)))))
(define (resumed n)
  (let ((rest (call-with-prompt 'pause
                (lambda () (let ((mine (message n))) (abort-to-prompt 'pause) (equal? mine (message n))))
                identity)))
    (iota 200)
    (rest)))
(show "stacks" (map (lambda (k) (join-thread (begin-thread (list (deep k) (count resumed (iota 200)))))) '(4000 12000)))

;; Another thread's collection must not cut a sleep short. usleep itself allocates, and if that collects, Guile wakes
;; the sleeper to run its after-gc hook, unless asyncs are blocked.
(define asleep (make-atomic-box #t))
(define sleeper
  (begin-thread
    (let ((left (call-with-blocked-asyncs (lambda () (usleep 200000)))))
      (atomic-box-set! asleep #f)
      left)))
(while (atomic-box-ref asleep) (gc) (usleep 20000))
(show "sleep left" (join-thread sleeper))

(define local (make-parameter #f))
(show "short-lived"
      (count (lambda (round)
               (every identity (in-threads 4 (lambda (k)
                                               (parameterize ((local (message k)))
                                                 (iota 500)
                                                 (equal? (local) (message k)))))))
             (iota 15)))
(show "futures" (apply + (map touch (map (lambda (n) (future (apply + (iota n)))) (iota 200)))))
