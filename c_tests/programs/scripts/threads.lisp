;; Threads that share and hand over data, are interrupted, start and end, while all of them allocate.
(defun show (name value) (format t "~a ~a~%" name value))
(defun in-threads (count work)
  (mapcar #'mp:process-join (loop for k below count collect (mp:process-run-function "worker" work k))))
(defun message (n)
  (list n (princ-to-string (* n n)) (make-array (mod n 30) :initial-element (/ n 7)) (expt 3 (mod n 90))))

;; Each message is checked by another thread than the one that made it.
(defvar *lock* (mp:make-lock))
(defvar *queue* nil)
(defun send (value) (mp:with-lock (*lock*) (push value *queue*)))
(defun receive () (loop (let ((got (mp:with-lock (*lock*) (pop *queue*)))) (if got (return got) (sleep 0.001)))))
(show "handed over"
      (in-threads 6 (lambda (k)
                      (loop for n below 1500
                            count (if (evenp k)
                                      (send (message (+ n k)))
                                      (let ((got (receive))) (equalp got (message (first got)))))))))

;; Only a thread's interpreter stack or its special bindings hold these lists.
(defvar *local* nil)
(defun deep (n)
  (if (= n 0)
      0
      (let ((*local* (message n)) (mine (make-list 5 :initial-element n)))
        (+ (deep (1- n)) (fifth mine) (if (equalp *local* (message n)) 1 0)))))
(show "stacks" (in-threads 3 (lambda (k) (loop repeat 5 sum (deep (* 100 (1+ k)))))))

(show "weak pointers"
      (in-threads 4 (lambda (k)
                      (loop for n below 1000
                            count (let* ((value (message (+ n k))) (pointer (ext:make-weak-pointer value)))
                                    (make-list 20)
                                    (eq (ext:weak-pointer-value pointer) value))))))

;; An interrupt is a signal, whose handler allocates.
(defvar *started* nil)
(defvar *answers* 0)
(let ((busy (mp:process-run-function "busy" (lambda () (setf *started* t) (loop while (< *answers* 20) do (message 29))))))
  (loop until *started* do (sleep 0.001))
  (dotimes (n 20)
    (mp:interrupt-process busy (lambda () (message 28) (incf *answers*)))
    (loop while (= *answers* n) do (make-list 100) (sleep 0.001)))
  (mp:process-join busy))
(show "interrupts" *answers*)

(show "short-lived"
      (loop repeat 15
            count (equalp (in-threads 4 (lambda (k) (let ((*local* (message k))) (make-list 500) *local*)))
                          (mapcar #'message '(0 1 2 3)))))
