;; Opens files and never closes them. When no descriptor is left, a collection has to find the dropped ports.
(define (open-again tries)
  (catch 'system-error
    (lambda () (open-input-file "/dev/null"))
    (lambda error
      (unless (and (= (system-error-errno error) EMFILE) (> tries 0)) (apply throw error))
      (gc)
      (open-again (- tries 1)))))

(let loop ((opened 0))
  (if (< opened 3000)
      (begin (open-again 20) (loop (+ opened 1)))
      (format #t "opened ~a files~%" opened)))
